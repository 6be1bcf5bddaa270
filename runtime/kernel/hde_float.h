/* Float32 arithmetic in which each operation is rounded by itself, to the same bits on every processor. */
#ifndef HDE_FLOAT_H
#define HDE_FLOAT_H

#include "hde_target.h"

#define HDE_SIGN_BIT 0x80000000UL
#define HDE_FRACTION_BITS 0x007FFFFFUL
#define HDE_INFINITY_BITS 0x7F800000UL
#define HDE_ONE_BITS 0x3F800000UL

typedef union {
    float value;
    uint32_t bits;
} hde_float_bits;

HDE_TINY uint32_t hde_bits(float value) {
    hde_float_bits number;
    number.value = value;
    return number.bits;
}

HDE_TINY float hde_from_bits(uint32_t bits) {
    hde_float_bits number;
    number.bits = bits;
    return number.value;
}

/* Magnitudes have the order of these integers. */
HDE_TINY uint32_t hde_size_bits(float value) { return hde_bits(value) & ~HDE_SIGN_BIT; }

HDE_TINY uint32_t hde_exponent(uint32_t bits) { return (uint32_t)(bits << 1) >> 24; }

/* The float with these bits, negated if `sign` is negative. */
HDE_TINY float hde_signed_like(float sign, uint32_t bits) {
    return hde_from_bits((hde_bits(sign) & HDE_SIGN_BIT) ^ bits);
}

/* By its bits, so that -ffast-math cannot remove the check. */
HDE_TINY int hde_is_finite(float value) { return hde_size_bits(value) < HDE_INFINITY_BITS; }

/* With no early exit, so that the compiler may take several at a time. */
static inline int hde_all_finite(const float *values, size_t count) {
    int all = 1;
    for (; count; count--) all &= hde_is_finite(*values++);
    return all;
}

/* Rounds to float32 here, so that no compiler fuses the next operation or keeps extra precision. */
HDE_TINY float hde_rounded(float value) {
#if defined(__GNUC__) && defined(__SSE_MATH__) && __FLT_EVAL_METHOD__ == 0
    __asm__("" : "+x"(value));
#elif defined(__GNUC__) && defined(__aarch64__)
    __asm__("" : "+w"(value));
#elif defined(__GNUC__) && defined(__ARM_FP)
    __asm__("" : "+t"(value));
#elif defined(__GNUC__) && (defined(__arm__) || defined(HDE_NO_FPU))
    if (!__builtin_constant_p(value)) __asm__("" : "+r"(value));
#else
    volatile float stored = value;
    value = stored;
#endif
    return value;
}

/* Toward zero, saturating at 2^30. */
static inline int32_t hde_truncate(float value) {
    if (hde_size_bits(value) >= 0x4E800000UL) return hde_bits(value) >> 31 ? -0x40000000L : 0x40000000L;
    return (int32_t)value;
}

#ifdef HDE_AVR_PATH
#include "hde_avr_float.h"
#endif

#ifdef HDE_SOFT_FLOAT_PATH
#include "hde_soft_float.h"
/* The compiler works out what it can, and the rest is done in integers. */
#define HDE_OPERATE(a, operator, b, soft) (__builtin_constant_p(a) && __builtin_constant_p(b) ? a operator b : soft)
#else
#define HDE_OPERATE(a, operator, b, soft) hde_rounded(a operator b)
#endif

/* As parameters, constants too are rounded to float32 on a processor with wider registers. */
HDE_TINY float hde_sum(float a, float b) { return HDE_OPERATE(a, +, b, hde_soft_sum(a, b)); }

HDE_TINY float hde_difference(float a, float b) {
    return HDE_OPERATE(a, -, b, hde_soft_sum(a, hde_from_bits(hde_bits(b) ^ HDE_SIGN_BIT)));
}

HDE_TINY float hde_product(float a, float b) {
#ifdef HDE_AVR_PATH
    return hde_avr_product(a, b);
#else
    return HDE_OPERATE(a, *, b, hde_soft_product(a, b));
#endif
}

#ifdef HDE_NO_FPU
/* From 2^-61 to 2^61, so that a product or a quotient of two such numbers is a normal float. */
HDE_TINY int hde_is_ordinary(float value) { return (uint8_t)(((uint8_t)(hde_bits(value) >> 24) & 0x7F) - 33) < 61; }

HDE_TINY int hde_is_power_of_two(float value) { return !(hde_bits(value) & (HDE_SIGN_BIT | HDE_FRACTION_BITS)); }
#endif

/* `power` must be a power of two from 2^-60 to 2^60. */
HDE_TINY float hde_times_power(float value, float power) {
#ifdef HDE_NO_FPU
    if (hde_is_ordinary(value)) return hde_from_bits(hde_bits(value) + (hde_bits(power) - HDE_ONE_BITS));
#endif
    return hde_product(value, power);
}

HDE_TINY float hde_quotient(float a, float b) {
#ifdef HDE_NO_FPU
    if (hde_is_power_of_two(b) && hde_is_ordinary(b) && hde_is_ordinary(a)) { /* as many encoders' counts in a turn */
        return hde_from_bits(hde_bits(a) - (hde_bits(b) - HDE_ONE_BITS));
    }
#endif
#ifdef HDE_SOFT_FLOAT_PATH
    return hde_soft_quotient(a, b);
#else
    volatile float divisor = b; /* or -ffast-math would multiply by its reciprocal */
    return hde_rounded(a / divisor);
#endif
}

/* For an offset that is often zero. */
HDE_TINY float hde_less_offset(float value, float offset) {
#ifdef HDE_NO_FPU
    if (!hde_bits(offset)) return value;
#endif
    return hde_difference(value, offset);
}

/* Neither may be NaN. */
HDE_TINY int hde_is_below(float a, float b) {
#ifdef HDE_SOFT_FLOAT_PATH
    if (hde_bits(a) & hde_bits(b) & HDE_SIGN_BIT) return hde_bits(a) > hde_bits(b);
    return (int32_t)hde_bits(a) < (int32_t)hde_bits(b) && (uint32_t)((hde_bits(a) | hde_bits(b)) << 1);
#else
    return a < b;
#endif
}

/* False if any of them is NaN. */
static inline int hde_is_within(float value, float low, float high) {
#ifdef HDE_SOFT_FLOAT_PATH
    if (hde_size_bits(low) > HDE_INFINITY_BITS || hde_size_bits(high) > HDE_INFINITY_BITS) return 0;
    return !hde_is_below(value, low) && !hde_is_below(high, value); /* as integers, NaNs lie beyond the infinities */
#else
    return low <= value && value <= high;
#endif
}

/* None may be NaN. */
static inline float hde_within(float value, float low, float high) {
    return hde_is_below(value, low) ? low : hde_is_below(high, value) ? high : value;
}

/* low + (high - low) * fraction, rounded after each operation. */
static inline float hde_between(float low, float high, float fraction) {
    return hde_sum(low, hde_product(hde_difference(high, low), fraction));
}

#endif
