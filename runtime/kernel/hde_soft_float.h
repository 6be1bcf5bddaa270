/* Floats in integers, for 32-bit chips whose compilers' own routines are slow: the Cortex-M0, and RV32 with no FPU.
 *
 * These round as IEEE 754 does. They take only normal numbers that give a normal result, which is what makes them
 * short, and pass any others to the compiler's routines. */
#ifndef HDE_SOFT_FLOAT_H
#define HDE_SOFT_FLOAT_H

#define HDE_SOFT static __attribute__((noinline, unused))
#define HDE_RARELY(condition) __builtin_expect(condition, 0)
#define HDE_HALF_PLACE 0x80000000u

HDE_ALWAYS_INLINE uint32_t hde_significand(uint32_t bits) { return (bits << 8 | 0x80000000u) >> 8; }

/* From 2^-62 to 2^63. */
HDE_ALWAYS_INLINE int hde_is_middling(uint32_t exponent) { return exponent - 65 < 125; }

HDE_ALWAYS_INLINE int hde_are_middling(float a, float b) {
    return hde_is_middling(hde_exponent(hde_bits(a))) && hde_is_middling(hde_exponent(hde_bits(b)));
}

/* `head` is the sign and the exponent less one, which the significand's leading bit makes up. `rest` is the fraction
 * of a last place that is left over. A tie goes to the even neighbour. */
HDE_ALWAYS_INLINE float hde_pack(uint32_t head, uint32_t significand, uint32_t rest) {
    uint32_t bits = (head << 23) + significand;
    if (rest >= HDE_HALF_PLACE) {
        bits++;
        if (!(uint32_t)(rest << 1)) bits = bits >> 1 << 1;
    }
    return hde_from_bits(bits);
}

/* The upper 32 of the 48 bits of two significands' product. Taking a byte at a time keeps each sum within 32 bits. */
HDE_ALWAYS_INLINE uint32_t hde_upper_product(uint32_t a, uint32_t b) {
    return (((a * (uint8_t)b >> 8) + a * (uint8_t)(b >> 8)) >> 8) + a * (b >> 16);
}

HDE_SOFT float hde_rare_sum(uint32_t a, uint32_t b) { return hde_from_bits(a) + hde_from_bits(b); }

HDE_SOFT float hde_soft_sum(float a, float b) {
    uint32_t large = hde_bits(a), small = hde_bits(b), gap, head, significand, part, rest;
    if ((uint32_t)(large << 1) < (uint32_t)(small << 1)) {
        large = hde_bits(b);
        small = hde_bits(a);
    }
    gap = hde_exponent(large) - hde_exponent(small);
    if (HDE_RARELY(gap > 25 || !hde_is_middling(hde_exponent(large)))) {
        return gap > 25 && hde_is_finite(hde_from_bits(large)) ? hde_from_bits(large) : hde_rare_sum(large, small);
    }
    part = hde_significand(small);
    rest = part << 1 << (31 - gap);
    part >>= gap;
    head = (large >> 23) - 1;
    significand = hde_significand(large);
    if ((large ^ small) >> 31) {
        significand -= part + (rest != 0);
        rest = 0 - rest;
        if (!(significand >> 23)) {
            significand = significand << 1 | rest >> 31;
            rest <<= 1;
            head--;
            if (!significand) return 0;
            /* Only numbers within a factor of two cancel further, and they leave no rest. */
            for (; !(significand >> 19); significand <<= 5) head -= 5;
            for (; !(significand >> 23); significand <<= 1) head--;
        }
    } else {
        significand += part;
        if (significand >> 24) {
            rest = significand << 31 | rest >> 1;
            significand >>= 1;
            head++;
        }
    }
    return hde_pack(head, significand, rest);
}

HDE_SOFT float hde_rare_product(float a, float b) { return a * b; }

HDE_SOFT float hde_soft_product(float a, float b) {
    uint32_t head, x, y, upper;
    if (HDE_RARELY(!hde_are_middling(a, b))) return hde_rare_product(a, b);
    head = (hde_bits(a) >> 23) + (hde_bits(b) >> 23) - 127; /* two minus signs carry out of the float */
    x = hde_significand(hde_bits(a));
    y = hde_significand(hde_bits(b));
    upper = hde_upper_product(x, y);
    if (!(upper >> 31)) {
        upper <<= 1;
        head--;
    }
    if (!(upper & 128)) return hde_pack(head, upper >> 8, 0);
    return hde_pack(head, upper >> 8, upper << 24 | (uint16_t)(x * y));
}

/* The product of `value` and a positive `scale`, toward zero. Beyond 32767, it may be any that is too. */
HDE_SOFT int32_t hde_soft_whole_product(float value, float scale) {
    const uint32_t first = hde_exponent(hde_bits(value)), second = hde_bits(scale) >> 23;
    const int32_t shift = 284 - (int32_t)(first + second);
    uint32_t upper;
    if (HDE_RARELY(!hde_is_middling(second))) return hde_truncate(hde_rare_product(value, scale));
    if (shift > 31) return 0;
    upper = hde_upper_product(hde_significand(hde_bits(value)), hde_significand(hde_bits(scale)));
    upper += 64u << (upper >> 31); /* half a last place: that near a whole number, a float is rounded up to it */
    upper >>= shift < 15 ? 15 : shift;
    return hde_bits(value) >> 31 ? -(int32_t)upper : (int32_t)upper;
}

HDE_SOFT float hde_soft_quotient(float a, float b) {
    const uint32_t divisor = hde_significand(hde_bits(b));
    uint32_t head, rest = hde_significand(hde_bits(a)), quotient = 0;
    if (HDE_RARELY(!hde_are_middling(a, b))) return a / b;
    head = (hde_bits(a) >> 23) - (hde_bits(b) >> 23) + 126;
    if (rest < divisor) {
        rest <<= 1;
        head--;
    }
    for (; !(quotient >> 24); rest <<= 1) {
        quotient <<= 1;
        if (rest >= divisor) {
            rest -= divisor;
            quotient++;
        }
    }
    return hde_pack(head, quotient >> 1, quotient << 31 | rest);
}

#endif
