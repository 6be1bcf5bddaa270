/* Little-endian reads from a policy's bytes, at any alignment, in RAM or in AVR flash. */
#ifndef HDE_BYTES_H
#define HDE_BYTES_H

#include "hde.h"

/* The kernel needs arithmetic shifts, two's complement and 32-bit floats, which C99 leaves to the compiler. */
typedef char hde_platform_check[((-5 >> 1) == -3 && (int16_t)0xFFFFu == -1 && sizeof(float) == 4) ? 1 : -1];

/* A build that defines HDE_ONLY_POLICY as a policy's checksum runs that file alone, from flash, and refuses any other.
 * The exporter has checked that file's content, so the code for those checks is left out. */
#ifdef HDE_ONLY_POLICY
#define HDE_TAKES_ANY_POLICY 0
#else
#define HDE_TAKES_ANY_POLICY 1
#endif

#define HDE_INTERFACE_HEADER_BYTES 8
#define HDE_ACTION_RECORD_BYTES 14
#define HDE_CONTRACT_RECORD_BYTES 6

typedef union {
    float value;
    uint32_t bits;
} hde_float_bits;

#if defined(__AVR__) && !HDE_TAKES_ANY_POLICY
#define hde_u8(memory, at) ((void)(memory), pgm_read_byte(at))
#define hde_u16(memory, at) ((void)(memory), pgm_read_word(at))
#define hde_u32(memory, at) ((void)(memory), pgm_read_dword(at))
#else
static inline uint8_t hde_u8(uint8_t memory, const uint8_t *at) {
#ifdef __AVR__
    if (memory == HDE_IN_FLASH) return pgm_read_byte(at);
#endif
    (void)memory;
    return *at;
}

static inline uint16_t hde_u16(uint8_t memory, const uint8_t *at) {
    return (uint16_t)(hde_u8(memory, at) | (uint16_t)hde_u8(memory, at + 1) << 8);
}

static inline uint32_t hde_u32(uint8_t memory, const uint8_t *at) {
    return hde_u16(memory, at) | (uint32_t)hde_u16(memory, at + 2) << 16;
}
#endif

static inline float hde_f32(uint8_t memory, const uint8_t *at) {
    hde_float_bits number;
    number.bits = hde_u32(memory, at);
    return number.value;
}

static inline uint32_t hde_bits(float value) {
    hde_float_bits number;
    number.value = value;
    return number.bits;
}

/* By its bits, so that -ffast-math cannot remove the check. */
static inline int hde_is_finite(float value) { return (hde_bits(value) & 0x7F800000UL) != 0x7F800000UL; }

/* Rounds to float32 here, so that no compiler fuses the next operation or keeps extra precision. */
static inline float hde_rounded(float value) {
    volatile float stored = value;
    return stored;
}

/* low + (high - low) * fraction, rounded after each operation. */
static inline float hde_between(float low, float high, float fraction) {
    return hde_rounded(low + hde_rounded(hde_rounded(high - low) * fraction));
}

static inline float hde_within(float value, float low, float high) {
    return value < low ? low : high < value ? high : value;
}

static inline hde_action_channel hde_read_action(const hde_policy *policy, uint16_t index) {
    const uint8_t *record = policy->interface + HDE_INTERFACE_HEADER_BYTES + (size_t)index * HDE_ACTION_RECORD_BYTES;
    hde_action_channel channel;
    channel.low = hde_f32(policy->memory, record);
    channel.high = hde_f32(policy->memory, record + 4);
    channel.safe_value = hde_f32(policy->memory, record + 8);
    channel.safe_mode = hde_u8(policy->memory, record + 12);
    channel.discrete = hde_u8(policy->memory, record + 13);
    return channel;
}

#if HDE_RESIDUALS
/* One channel of the contract, in levels. */
typedef struct {
    uint16_t scale;
    int16_t low, high;
} hde_terms;

static inline hde_terms hde_read_terms(const hde_policy *policy, uint16_t index) {
    const uint8_t *record = policy->contract + (size_t)index * HDE_CONTRACT_RECORD_BYTES;
    hde_terms terms;
    terms.scale = hde_u16(policy->memory, record);
    terms.low = (int16_t)hde_u16(policy->memory, record + 2);
    terms.high = (int16_t)hde_u16(policy->memory, record + 4);
    return terms;
}
#endif

/* A discrete channel has one readout output for each choice, a continuous channel has one. */
static inline uint16_t hde_output_count(const hde_action_channel *channel) {
    return channel->discrete ? (uint16_t)((int32_t)channel->high - (int32_t)channel->low + 1) : 1;
}

#endif
