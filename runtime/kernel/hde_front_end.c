/* The front end: features from raw readings, in float32 with each operation rounded by itself. */
#include "hde_front_end.h"
#include "hde_tables.h"

#if HDE_FEATURE_KINDS
#define HDE_PI 3.14159265f

/* As parameters, constants too are rounded to float32 on a processor with wider registers. */
static inline float hde_sum(float a, float b) { return hde_rounded(a + b); }
static inline float hde_difference(float a, float b) { return hde_rounded(a - b); }
static inline float hde_product(float a, float b) { return hde_rounded(a * b); }
static inline float hde_quotient(float a, float b) { return hde_rounded(a / b); }

static inline float hde_from_bits(uint32_t bits) {
    hde_float_bits number;
    number.bits = bits;
    return number.value;
}

static inline uint32_t hde_size_bits(float value) { return hde_bits(value) & 0x7FFFFFFFUL; }

static inline float hde_signed_like(float sign, uint32_t size_bits) {
    return hde_from_bits((hde_bits(sign) & 0x80000000UL) ^ size_bits);
}

static inline float hde_limited(float value) {
    return hde_size_bits(value) > HDE_LARGEST_BITS ? hde_signed_like(value, HDE_LARGEST_BITS) : value;
}

/* The value less the nearest whole number of turns. It is exact, so a count far from zero loses nothing. */
static inline float hde_wrapped(float value, float turn) {
    const uint32_t turn_bits = hde_bits(turn), value_bits = hde_size_bits(value);
    if (value_bits >= turn_bits) { /* long division of the significands */
        const uint32_t divisor = (turn_bits & 0x7FFFFFUL) | 0x800000UL;
        const float last_place = hde_from_bits((turn_bits & 0x7F800000UL) - (23UL << 23));
        uint32_t rest = (value_bits & 0x7FFFFFUL) | 0x800000UL;
        uint8_t doublings = (uint8_t)((value_bits >> 23) - (turn_bits >> 23));
        for (;; rest <<= 1, doublings--) {
            if (rest >= divisor) rest -= divisor;
            if (!doublings) break;
        }
        value = hde_signed_like(value, hde_bits(hde_product((float)(int32_t)rest, last_place)));
    }
    if (hde_size_bits(value) <= turn_bits - (1UL << 23)) return value; /* within half a turn */
    return hde_difference(value, hde_signed_like(value, turn_bits));
}

/* The coefficients run from the ninth power down. */
static inline float hde_odd_polynomial(const float *coefficients, float value) {
    const float square = hde_product(value, value);
    float total = HDE_LOOK_UP_FLOAT(coefficients, 0);
    uint8_t i;
    for (i = 1; i < 5; i++) total = hde_sum(hde_product(square, total), HDE_LOOK_UP_FLOAT(coefficients, i));
    return hde_product(total, value);
}

/* For up to a quarter of a turn either way. */
static inline float hde_sine_of(float turns) {
    static const float coefficients[] HDE_FLASH = {39.536706f, -76.549782f, 81.601004f, -41.341655f, 6.2831852f};
    return hde_odd_polynomial(coefficients, turns);
}

static inline float hde_arctangent(float rise, float run) {
    static const float coefficients[] HDE_FLASH = {0.0208351f, -0.085133f, 0.180141f, -0.3302995f, 0.999866f};
    const uint32_t least = 0x2B800000UL; /* 2^-40, so that there is no division by zero */
    const int is_steep = hde_size_bits(rise) > hde_size_bits(run);
    const uint32_t smaller = hde_size_bits(is_steep ? run : rise), larger = hde_size_bits(is_steep ? rise : run);
    const float slope = hde_quotient(hde_from_bits(smaller), hde_from_bits(larger < least ? least : larger));
    float angle = hde_odd_polynomial(coefficients, slope);
    if (is_steep) angle = hde_difference(HDE_PI / 2, angle);
    if (hde_bits(run) > 0x80000000UL) angle = hde_difference(HDE_PI, angle); /* below zero */
    return hde_bits(rise) > 0x80000000UL ? hde_signed_like(rise, hde_bits(angle)) : angle;
}

/* Where one feature reads and writes. */
typedef struct {
    const hde_policy *policy;
    const float *observation;
    int16_t *frame, *memory;
    uint8_t started;
} hde_place;

static inline float hde_reading(const hde_place *place, uint16_t channel) {
    return hde_limited(place->observation[channel]);
}

static inline float hde_steps_per_second(const hde_place *place) {
    return hde_quotient(1e6f, hde_rounded((float)place->policy->period_us));
}

/* Returns the sine, and puts the cosine after its place. */
static inline float hde_angle(const hde_place *place, const hde_feature *feature) {
    const float per_turn = feature->settings[0], offset = feature->settings[1], sign = feature->settings[2];
    const float reading = hde_wrapped(hde_reading(place, feature->channels[0]), per_turn);
    float turns = hde_product(hde_quotient(hde_wrapped(hde_difference(reading, offset), per_turn), per_turn), sign);
    hde_keep(place->frame, 1, hde_sine_of(hde_difference(0.25f, hde_from_bits(hde_size_bits(turns)))));
    if (hde_size_bits(turns) > hde_bits(0.25f)) turns = hde_difference(hde_signed_like(turns, hde_bits(0.5f)), turns);
    return hde_sine_of(turns);
}

static inline float hde_velocity(const hde_place *place, const hde_feature *feature) {
    const float scale = feature->settings[0], wrap = feature->settings[1], smoothing = feature->settings[2];
    const float reading = hde_reading(place, feature->channels[0]);
    float velocity = 0;
    if (place->started) {
        float change = hde_difference(reading, hde_recall(place->memory, 0));
        if (hde_size_bits(wrap)) change = hde_wrapped(change, wrap);
        velocity = hde_limited(hde_product(hde_product(change, scale), hde_steps_per_second(place)));
        velocity = hde_between(velocity, hde_recall(place->memory, 1), smoothing);
    }
    hde_keep(place->memory, 0, reading);
    hde_keep(place->memory, 1, velocity);
    return velocity;
}

static inline float hde_tilt(const hde_place *place, const hde_feature *feature) {
    const float scale = feature->settings[0], smoothing = feature->settings[1];
    float tilt = hde_arctangent(hde_reading(place, feature->channels[1]), hde_reading(place, feature->channels[2]));
    if (place->started) {
        const float speed = hde_product(hde_reading(place, feature->channels[0]), scale);
        const float predicted = hde_sum(hde_recall(place->memory, 0), hde_quotient(speed, hde_steps_per_second(place)));
        const float lead = hde_wrapped(hde_difference(predicted, tilt), 2 * HDE_PI);
        tilt = hde_wrapped(hde_sum(tilt, hde_product(lead, smoothing)), 2 * HDE_PI);
    }
    hde_keep(place->memory, 0, tilt);
    return tilt;
}

static inline float hde_neutral(const hde_action_channel *channel) {
    if (channel->safe_mode == HDE_SAFE_VALUE) return channel->safe_value;
    if (channel->discrete || (channel->low <= 0 && 0 <= channel->high)) {
        return hde_within(0, channel->low, channel->high);
    }
    return hde_product(hde_sum(channel->low, channel->high), 0.5f);
}

static inline float hde_last_action(const hde_place *place, const hde_feature *feature) {
    const hde_action_channel channel = hde_action_at(place->policy, feature->channels[0]);
    float above_low;
    if (!place->started) hde_keep(place->memory, 0, hde_neutral(&channel));
    above_low = hde_difference(hde_within(hde_recall(place->memory, 0), channel.low, channel.high), channel.low);
    return hde_difference(hde_product(hde_quotient(above_low, hde_difference(channel.high, channel.low)), 2), 1);
}

static inline float hde_feature_value(const hde_place *place, const hde_feature *feature) {
    if (HDE_HAS_KIND(HDE_ANGLE) && feature->kind == HDE_ANGLE) return hde_angle(place, feature);
    if (HDE_HAS_KIND(HDE_VELOCITY) && feature->kind == HDE_VELOCITY) return hde_velocity(place, feature);
    if (HDE_HAS_KIND(HDE_TILT) && feature->kind == HDE_TILT) return hde_tilt(place, feature);
    if (HDE_HAS_KIND(HDE_LAST_ACTION) && feature->kind == HDE_LAST_ACTION) return hde_last_action(place, feature);
    return hde_limited(hde_product(hde_difference(hde_reading(place, feature->channels[0]), feature->settings[0]),
                                   feature->settings[1]));
}

HDE_API void hde_observe(const hde_policy *policy, int16_t *work, const float *observation) {
    const uint16_t frames = (uint16_t)(2 * policy->features), frame = frames / hde_history(policy); /* in halves */
    hde_feature feature;
    hde_place place;
    uint16_t i;
    place.policy = policy;
    place.observation = observation;
    place.frame = work;
    place.memory = work + frames + 2;
    place.started = hde_bits(hde_recall(work, policy->features)) != 0;
    for (i = frames; i > frame; i--) work[i - 1] = work[i - 1 - frame];
    for (i = 0; i < hde_feature_records(policy); i++) {
        hde_read_feature(policy, i, &feature);
        hde_keep(place.frame, 0, hde_feature_value(&place, &feature));
        place.frame += 2 * hde_feature_width(feature.kind);
        place.memory += 2 * hde_feature_memory(feature.kind);
    }
    for (i = frame; i < frames && !place.started; i++) work[i] = work[i - frame];
    hde_keep(work, policy->features, 1);
}

HDE_API void hde_acted(const hde_policy *policy, int16_t *work, const float *action) {
    uint16_t i, at = (uint16_t)(policy->features + 1);
    hde_feature feature;
    if (!HDE_HAS_KIND(HDE_LAST_ACTION) || !policy->front_end) return;
    for (i = 0; i < hde_feature_records(policy); i++, at = (uint16_t)(at + hde_feature_memory(feature.kind))) {
        hde_read_feature(policy, i, &feature);
        if (feature.kind == HDE_LAST_ACTION) hde_keep(work, at, action[feature.channels[0]]);
    }
}
#endif
