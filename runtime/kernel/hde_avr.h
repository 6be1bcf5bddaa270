/* The inner loops for AVR, with weights in flash. They give the same bits.
 *
 * avr-gcc widens each product to 32 bits in a library routine, and shifts by a loop. Here the hardware's 8-bit
 * multiplication does both. r1 must be zero again at the end of each. */
#ifndef HDE_AVR_H
#define HDE_AVR_H

#include "hde_bytes.h"
#include "hde_tables.h"

/* After a signed multiplication the carry is the product's sign. This adds the product to a sum's last three bytes. */
#define HDE_ADD_SIGNED(low, middle, high) \
    "sbc " high ", %[zero]\n add " low ", r0\n adc " middle ", r1\n adc " high ", %[zero]\n"

/* The same for all four. It overwrites `spare`. */
#define HDE_ADD_SIGNED_TO_SUM(spare) \
    "sbc " spare ", " spare "\n add %A[sum], r0\n adc %B[sum], r1\n adc %C[sum], " spare "\n adc %D[sum], " spare "\n"

/* `count` is at least 1. */
HDE_ALWAYS_INLINE uint32_t hde_dot_avr(const uint8_t *weights, uint8_t weight_bytes, const int16_t *x, uint16_t count) {
    uint32_t sum = 0;
    uint16_t weight, value;
    if (weight_bytes == 1) {
        __asm__("1: lpm %A[weight], Z+\n ld %A[value], X+\n"
                "mulsu %A[weight], %A[value]\n" HDE_ADD_SIGNED_TO_SUM("%A[value]")
                "ld %A[value], X+\n muls %A[weight], %A[value]\n" HDE_ADD_SIGNED("%B[sum]", "%C[sum]", "%D[sum]")
                "sbiw %[count], 1\n brne 1b\n clr r1"
                : [sum] "+&r"(sum), [weight] "=&a"(weight), [value] "=&a"(value), [count] "+&w"(count), "+&z"(weights),
                  "+&x"(x)
                : [zero] "r"((uint8_t)0)
                : "memory");
    } else {
        __asm__("1: lpm %A[weight], Z+\n lpm %B[weight], Z+\n ld %A[value], X+\n ld %B[value], X+\n"
                "mul %A[weight], %A[value]\n"
                "add %A[sum], r0\n adc %B[sum], r1\n adc %C[sum], %[zero]\n adc %D[sum], %[zero]\n"
                "mulsu %B[weight], %A[value]\n" HDE_ADD_SIGNED("%B[sum]", "%C[sum]", "%D[sum]")
                "mulsu %B[value], %A[weight]\n" HDE_ADD_SIGNED("%B[sum]", "%C[sum]", "%D[sum]")
                "muls %B[weight], %B[value]\n add %C[sum], r0\n adc %D[sum], r1\n"
                "sbiw %[count], 1\n brne 1b\n clr r1"
                : [sum] "+&r"(sum), [weight] "=&a"(weight), [value] "=&a"(value), [count] "+&w"(count), "+&z"(weights),
                  "+&x"(x)
                : [zero] "r"((uint8_t)0)
                : "memory");
    }
    return sum;
}

/* From the table's entry in two registers and the offset in r21:r20, puts hde_slope in r25:r24. */
#define HDE_SLOPE(low, high)                                                  \
    "muls " high ", r21\n movw r24, r0\n mul " low ", r20\n mov r22, r1\n"    \
    "mulsu " high ", r20\n" HDE_ADD_SIGNED("r22", "r24", "r25")               \
    "mulsu r21, " low "\n" HDE_ADD_SIGNED("r22", "r24", "r25")                \
    "adiw r24, 2\n asr r25\n ror r24\n asr r25\n ror r24\n"

/* From a phase in r25:r24, stores its cosine and its sine at X. It uses r16 to r22, and Z. */
#define HDE_WAVE                                                                               \
    "mov r16, r24\n ldi r17, 25\n muls r16, r17\n movw r20, r0\n"                              \
    "lsl r24\n adc r25, %[zero]\n ldi r17, 2\n mul r25, r17\n movw r30, r0\n"                  \
    "subi r30, lo8(-(%[sines]))\n sbci r31, hi8(-(%[sines]))\n lpm r16, Z+\n lpm r17, Z\n"     \
    "subi r30, lo8(-127)\n sbci r31, hi8(-127)\n lpm r18, Z+\n lpm r19, Z\n"                   \
    HDE_SLOPE("r16", "r17") "movw r30, r18\n sub r30, r24\n sbc r31, r25\n st X+, r30\n st X+, r31\n" \
    HDE_SLOPE("r18", "r19") "add r16, r24\n adc r17, r25\n st X+, r16\n st X+, r17\n"
#define HDE_WAVE_REGISTERS "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r30", "r31", "memory"

HDE_ALWAYS_INLINE void hde_wave_avr(uint16_t phase, int16_t *wave) {
    register uint16_t held __asm__("r24") = phase;
    __asm__ volatile(HDE_WAVE "clr r1"
                     : "+&r"(held), "+&x"(wave)
                     : [zero] "r"((uint8_t)0), [sines] "i"(hde_sine)
                     : HDE_WAVE_REGISTERS);
}

/* With a shift of at most 8, a phase lies in the low three bytes of its sum. Export's 8-bit blocks are like that. */
HDE_ALWAYS_INLINE int hde_has_short_phases(const hde_block *block) {
    return block->weight_bytes == 1 && block->inputs < 256 && (uint8_t)(block->phase_shift - 1) < 8;
}

/* The waves follow the inputs. */
HDE_ALWAYS_INLINE void hde_encode_short_phases(const hde_block *block, int16_t *x) {
    const uint8_t *phi = block->phi;
    int16_t *waves = x + block->inputs;
    __asm__ volatile("1: movw r30, %[phi]\n movw r26, %[x]\n mov r19, %[inputs]\n clr r20\n clr r21\n clr r22\n"
                     "2: lpm r16, Z+\n ld r17, X+\n mulsu r16, r17\n" HDE_ADD_SIGNED("r20", "r21", "r22")
                     "ld r17, X+\n muls r16, r17\n add r21, r0\n adc r22, r1\n dec r19\n brne 2b\n"
                     "movw %[phi], r30\n"
                     "mul r21, %[factor]\n movw r24, r0\n mul r20, %[factor]\n or r24, r1\n"
                     "mul r22, %[factor]\n or r25, r0\n"
                     "movw r26, %[waves]\n" HDE_WAVE "movw %[waves], r26\n"
                     "cp r26, %A[end]\n cpc r27, %B[end]\n breq 3f\n rjmp 1b\n3: clr r1"
                     : [phi] "+&r"(phi), [waves] "+&r"(waves)
                     : [x] "r"(x), [end] "r"(waves + 2 * block->dimensions), [inputs] "r"((uint8_t)block->inputs),
                       [factor] "r"((uint8_t)(256 >> block->phase_shift)), [zero] "r"((uint8_t)0), [sines] "i"(hde_sine)
                     : "r24", "r25", "r26", "r27", HDE_WAVE_REGISTERS);
}

#endif
