/* The records of the FRNT section, and the front end's state at the start of `work`. */
#ifndef HDE_FRONT_END_H
#define HDE_FRONT_END_H

#include "hde_known.h"

#define HDE_FRONT_END_HEADER_BYTES 4
#define HDE_FEATURE_RECORD_BYTES 20
#define HDE_LARGEST_BITS 0x53800000UL /* 2^40: no reading, setting or feature is larger, so nothing overflows */

#define HDE_NO_CHANNEL 0xFFFFu

enum {
    HDE_READING,
    HDE_ANGLE,
    HDE_VELOCITY,
    HDE_TILT,
    HDE_LAST_ACTION,
    HDE_GRAVITY,
    HDE_CLOCK,
    HDE_TARGET,
    HDE_FEATURE_KIND_COUNT
};

#define HDE_HAS_KIND(kind) (HDE_FEATURE_KINDS >> (kind) & 1)
#define HDE_IS_KIND(value, kind) (HDE_HAS_KIND(kind) && (value) == (kind))
#define HDE_IS_LAST_ACTION(value) (HDE_IS_KIND(value, HDE_LAST_ACTION) || HDE_IS_KIND(value, HDE_TARGET))

typedef struct {
    uint16_t kind, channels[3];
    float settings[3];
} hde_feature;

static inline void hde_parse_feature(uint8_t memory, const uint8_t *record, hde_feature *feature) {
    uint8_t i;
    feature->kind = hde_u16(memory, record);
    for (i = 0; i < 3; i++) {
        feature->channels[i] = hde_u16(memory, record + 2 + 2 * i);
        feature->settings[i] = hde_f32(memory, record + 8 + 4 * i);
    }
}

#if HDE_FEATURE_KINDS
static inline uint16_t hde_feature_records(const hde_policy *policy) {
    return hde_u16(policy->memory, policy->front_end);
}

static inline uint16_t hde_history(const hde_policy *policy) { return hde_u16(policy->memory, policy->front_end + 2); }

static inline void hde_read_feature(const hde_policy *policy, uint16_t index, hde_feature *feature) {
    const uint8_t *records = policy->front_end + HDE_FRONT_END_HEADER_BYTES;
    hde_parse_feature(policy->memory, records + (size_t)index * HDE_FEATURE_RECORD_BYTES, feature);
}

/* Runs a statement with each `feature`, and the `index` of its first record. */
#ifdef HDE_UNROLLS
#define HDE_WITH_FEATURE(statement, at, its_kind, first, second, third, first_bits, second_bits, third_bits) \
    {                                                                                                        \
        hde_feature feature;                                                                                 \
        const uint16_t index = at;                                                                           \
        (void)index;                                                                                         \
        feature.kind = its_kind;                                                                             \
        feature.channels[0] = first;                                                                         \
        feature.channels[1] = second;                                                                        \
        feature.channels[2] = third;                                                                         \
        feature.settings[0] = hde_from_bits(first_bits);                                                     \
        feature.settings[1] = hde_from_bits(second_bits);                                                    \
        feature.settings[2] = hde_from_bits(third_bits);                                                     \
        statement;                                                                                           \
    }
#define HDE_FOR_EACH_FEATURE(policy, statement) HDE_KNOWN_FEATURES(HDE_WITH_FEATURE, statement)
#else
#define HDE_FOR_EACH_FEATURE(policy, statement)                        \
    for (uint16_t index = 0; index < hde_feature_records(policy);) {   \
        hde_feature feature;                                           \
        hde_read_feature(policy, index, &feature);                     \
        statement;                                                     \
        index = (uint16_t)(index + hde_feature_length(feature.kind));  \
    }
#endif

/* Where one feature reads and writes in one step. */
typedef struct {
    const float *observation;
    int16_t *frame, *memory;
    float rate;       /* one over the time since the last sample */
    uint16_t elapsed; /* at least 1 */
    uint8_t started;
} hde_place;

/* The samples in a second. */
static inline float hde_sample_rate(uint32_t period_us) { return hde_quotient(1e6f, hde_rounded((float)period_us)); }

/* hde_place's `rate`. */
HDE_TINY float hde_rate_after(float sample_rate, uint16_t elapsed) {
    return elapsed > 1 ? hde_quotient(sample_rate, (float)elapsed) : sample_rate;
}

/* Steps a reading, a velocity or a tilt, and returns its value. It does not use `frame`. */
HDE_API float hde_watched_feature(const hde_place *place, const hde_feature *feature);

/* Turns the policy's output for each HDE_TARGET into a step from its last action. */
HDE_API void hde_take_steps(const hde_policy *policy, const int16_t *work, float *action);

/* Its records in the file. The second of HDE_GRAVITY has the accelerometer's channels. */
HDE_TINY uint8_t hde_feature_length(uint16_t kind) { return HDE_IS_KIND(kind, HDE_GRAVITY) ? 2 : 1; }

/* Its values in a frame. */
#define HDE_WIDEST_FEATURE (HDE_HAS_KIND(HDE_GRAVITY) ? 3 : 2)
HDE_TINY uint8_t hde_feature_width(uint16_t kind) {
    if (HDE_IS_KIND(kind, HDE_GRAVITY)) return 3;
    return kind == HDE_ANGLE || HDE_IS_KIND(kind, HDE_CLOCK) ? 2 : 1;
}

/* The floats that it keeps between steps. */
HDE_TINY uint8_t hde_feature_memory(uint16_t kind) {
    if (HDE_IS_KIND(kind, HDE_GRAVITY)) return 3;
    return kind == HDE_VELOCITY ? 2 : kind >= HDE_TILT;
}
#endif

/* The state is floats: the frames, newest first; 1 once the episode has started; then each feature's memory.
 * They are kept as halves, because `work` need not be aligned for a float. */
#if defined(__GNUC__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && (defined(__AVR__) || defined(HDE_DSP_PATH))
typedef uint32_t __attribute__((aligned(1), may_alias)) hde_two_halves;

HDE_TINY float hde_recall(const int16_t *work, size_t index) {
    return hde_from_bits(((const hde_two_halves *)(const void *)work)[index]);
}

HDE_TINY void hde_keep(int16_t *work, size_t index, float value) {
    ((hde_two_halves *)(void *)work)[index] = hde_bits(value);
}
#else
HDE_TINY float hde_recall(const int16_t *work, size_t index) {
    return hde_from_bits((uint16_t)work[2 * index] | (uint32_t)(uint16_t)work[2 * index + 1] << 16);
}

HDE_TINY void hde_keep(int16_t *work, size_t index, float value) {
    work[2 * index] = (int16_t)hde_bits(value);
    work[2 * index + 1] = (int16_t)(hde_bits(value) >> 16);
}
#endif

#endif
