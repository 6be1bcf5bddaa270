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
#ifdef HDE_KNOWN_SHORT_PHASES /* of every block, so the general loop is left out */
    if (HDE_KNOWN_SHORT_PHASES) return 1;
#endif
    return block->weight_bytes == 1 && block->inputs < 256 && (uint8_t)(block->phase_shift - 1) < 8;
}

/* Adds the next input times the next weight to r22:r21:r20. */
#define HDE_ADD_TO_PHASE                                                               \
    "lpm r16, Z+\n ld r17, X+\n mulsu r16, r17\n" HDE_ADD_SIGNED("r20", "r21", "r22") \
    "ld r17, X+\n muls r16, r17\n add r21, r0\n adc r22, r1\n"

/* A build for one block of a few inputs has no loop over them. */
#if defined(HDE_UNROLLS) && !HDE_RESIDUALS && HDE_KNOWN_INPUTS <= 12
#define HDE_TEXT(number) #number
#define HDE_REPEAT(count, code) ".rept " HDE_TEXT(count) "\n" code ".endr\n"
#define HDE_SUM_PHASE HDE_REPEAT(HDE_KNOWN_INPUTS, HDE_ADD_TO_PHASE)
#else
#define HDE_SUM_PHASE "mov r19, %[inputs]\n2:" HDE_ADD_TO_PHASE "dec r19\n brne 2b\n"
#endif

/* The waves follow the inputs. A multiplication by `factor` does the phase's shift. */
HDE_ALWAYS_INLINE void hde_encode_short_phases(const hde_block *block, int16_t *x) {
    const uint8_t *phi = block->phi, inputs = (uint8_t)block->inputs, factor = (uint8_t)(256 >> block->phase_shift);
    int16_t *waves = x + inputs;
    __asm__ volatile("1: movw r30, %[phi]\n movw r26, %[x]\n clr r20\n clr r21\n clr r22\n" HDE_SUM_PHASE
                     "movw %[phi], r30\n"
                     "mul r21, %[factor]\n movw r24, r0\n mul r20, %[factor]\n or r24, r1\n"
                     "mul r22, %[factor]\n or r25, r0\n"
                     "movw r26, %[waves]\n" HDE_WAVE "movw %[waves], r26\n"
                     "cpse r26, %A[end]\n rjmp 1b\n cpse r27, %B[end]\n rjmp 1b\n clr r1"
                     : [phi] "+&r"(phi), [waves] "+&r"(waves)
                     : [x] "r"(x), [end] "r"(waves + 2 * block->dimensions), [inputs] "r"(inputs), [factor] "r"(factor),
                       [zero] "r"((uint8_t)0), [sines] "i"(hde_sine)
                     : "r24", "r25", "r26", "r27", HDE_WAVE_REGISTERS);
}

#endif
