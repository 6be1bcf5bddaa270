/* Holds the kernel's own float routines against the compiler's, on seeded pairs of every kind. */
#include "hde_float.h"

volatile uint32_t test_pairs, test_failures, test_first[2];
static uint32_t seed = 2463534242UL;

static uint32_t draw(void) {
    seed ^= seed << 13;
    seed ^= seed >> 17;
    return seed ^= seed << 5;
}

/* Short and full fractions make ties and carries, and an exponent near the other's makes cancellations. */
static uint32_t draw_float(uint32_t near) {
    const uint32_t choice = draw(), mask = HDE_FRACTION_BITS >> (choice >> 8 & 31);
    uint32_t bits = draw();
    if ((choice & 3) == 0) bits &= ~mask;
    if ((choice & 3) == 1) bits |= mask;
    if ((choice & 3) == 2) bits = (bits & (~HDE_FRACTION_BITS | mask)) | (near & HDE_FRACTION_BITS & ~mask);
    if (choice & 12) {
        const uint32_t gap = choice & 16 ? (choice >> 16) % 3 - 1 : (choice >> 16) % 55 - 27;
        bits = (bits & ~HDE_INFINITY_BITS) | ((near + (gap << 23)) & HDE_INFINITY_BITS);
    }
    return choice >> 26 ? bits : bits & HDE_SIGN_BIT;
}

static int is_nan(float value) { return hde_size_bits(value) > HDE_INFINITY_BITS; }

static int is_same(float ours, float theirs) { return is_nan(ours) ? is_nan(theirs) : hde_bits(ours) == hde_bits(theirs); }

static int32_t clamped(int32_t value) { return value > 32767 ? 32767 : value < -32767 ? -32767 : value; }

static int32_t whole_product(float value, float scale) {
#ifdef HDE_AVR_PATH
    return hde_avr_whole_product(value, scale);
#else
    return hde_soft_whole_product(value, scale);
#endif
}

static int agrees(float a, float b) {
    const volatile float x = a, y = b, scale = hde_from_bits(hde_size_bits(b));
    if (!is_same(hde_sum(a, b), x + y) || !is_same(hde_difference(a, b), x - y)) return 0;
    if (!is_same(hde_product(a, b), x * y) || !is_same(hde_quotient(a, b), x / y)) return 0;
    if (!is_same(hde_times_power(a, 1.0f / 32768), x * (1.0f / 32768))) return 0;
    if (hde_is_within(a, b, 1) != (y <= x && x <= 1)) return 0;
    if (is_nan(a) || is_nan(b)) return 1;
    if (hde_is_below(a, b) != (x < y)) return 0;
    if (!hde_is_finite(b) || !hde_size_bits(b)) return 1; /* no policy has such a scale */
    return clamped(whole_product(a, scale)) == clamped(hde_truncate(x * scale));
}

__attribute__((noinline)) void test_done(void) { __asm__ volatile(""); }

int main(void) {
    for (; test_pairs < PAIRS; test_pairs++) {
        const uint32_t a = draw_float(HDE_ONE_BITS), b = draw_float(a);
        if (!agrees(hde_from_bits(a), hde_from_bits(b)) && !test_failures++) {
            test_first[0] = a;
            test_first[1] = b;
        }
    }
    test_done();
    return test_failures != 0;
}
