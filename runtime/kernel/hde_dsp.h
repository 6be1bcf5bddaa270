/* Arm's DSP instructions, as on the Cortex-M4, M7 and M33: two multiplications at a time. They give the same bits.
 *
 * The statements are volatile and do their own loads. Left free, the compiler loads far ahead and spills the sums. */
#ifndef HDE_DSP_H
#define HDE_DSP_H

#include "hde_bytes.h"
#include "hde_tables.h"

typedef uint32_t __attribute__((aligned(1), may_alias)) hde_any_word;
typedef int16_t __attribute__((aligned(1), may_alias)) hde_any_half;

#define HDE_WORD(at) (*(const hde_any_word *)(const void *)(at))
#define HDE_HALF(at) (*(const hde_any_half *)(const void *)(at))

/* Each row's sum has a register of its own, or else the compiler shuffles them between the statements. */
#define HDE_SIX_ROWS(step) step(0, "r4") step(1, "r5") step(2, "r6") step(3, "r8") step(4, "r10") step(5, "r11")
#define HDE_DECLARE_SUM(row, name) register uint32_t sum##row __asm__(name) = 0;
#define HDE_STORE_SUM(row, name) if (row < HDE_GROUP && row < rows) sums[row] = sum##row;
#define HDE_TO_ROW(row, code, source)                                                    \
    if (row < HDE_GROUP && row < rows) {                                                 \
        __asm__ volatile(code                                                            \
                         : [sum] "+r"(sum##row), [w] "=&r"(w), [spare] "=&r"(spare)      \
                         : [weights] "m"(source), [even] "r"(even), [odd] "r"(odd));     \
    }
#define HDE_FROM(row) (weights + row * stride + at * weight_bytes)

/* Four bytes widen most cheaply as their even pair and their odd pair, so x is paired likewise. */
#define HDE_ADD_FOUR_BYTES(row, name)                                                                \
    HDE_TO_ROW(row, "ldr %[w], %[weights]\n sxtb16 %[spare], %[w]\n sxtb16 %[w], %[w], ror #8\n"     \
                    "smlad %[sum], %[spare], %[even], %[sum]\n smlad %[sum], %[w], %[odd], %[sum]", \
               HDE_WORD(HDE_FROM(row)))
#define HDE_ADD_TWO_HALVES(row, name) \
    HDE_TO_ROW(row, "ldr %[w], %[weights]\n smlad %[sum], %[w], %[even], %[sum]", HDE_WORD(HDE_FROM(row)))
#define HDE_ADD_BYTE(row, name) \
    HDE_TO_ROW(row, "ldrsb %[w], %[weights]\n mla %[sum], %[w], %[even], %[sum]", *HDE_FROM(row))
#define HDE_ADD_HALF(row, name) \
    HDE_TO_ROW(row, "ldrsh %[w], %[weights]\n mla %[sum], %[w], %[even], %[sum]", HDE_HALF(HDE_FROM(row)))

/* For a multiple of four columns. */
#define HDE_ADD_COLUMNS(columns)                                                                               \
    HDE_UNROLL(8) for (at = 0; at < (columns); at += 4 / weight_bytes) {                                       \
        if (weight_bytes == 1) {                                                                               \
            __asm__ volatile("ldr %[w], %[first]\n ldr %[odd], %[second]\n"                                    \
                             "pkhbt %[even], %[w], %[odd], lsl #16\n pkhtb %[odd], %[odd], %[w], asr #16"      \
                             : [even] "=r"(even), [odd] "=r"(odd), [w] "=&r"(w)                                \
                             : [first] "m"(HDE_WORD(x + at)), [second] "m"(HDE_WORD(x + at + 2)));             \
            HDE_SIX_ROWS(HDE_ADD_FOUR_BYTES)                                                                   \
        } else {                                                                                               \
            __asm__ volatile("ldr %0, %1" : "=r"(even) : "m"(HDE_WORD(x + at)));                               \
            odd = even;                                                                                        \
            HDE_SIX_ROWS(HDE_ADD_TWO_HALVES)                                                                   \
        }                                                                                                      \
    }                                                                                                          \
    x += (columns), weights += (columns) * weight_bytes

/* The rows share each load of x. */
HDE_ALWAYS_INLINE void hde_multiply_rows_dsp(const uint8_t *weights, size_t weight_bytes, uint8_t rows,
                                             const int16_t *x, size_t count, uint32_t *sums) {
    const size_t stride = count * weight_bytes, step = HDE_SPECIALISES ? 16 : 4;
    HDE_SIX_ROWS(HDE_DECLARE_SUM)
    uint32_t even, odd, w, spare;
    size_t at;
    __asm__ volatile("" : "+r"(weights), "+r"(x)); /* offsets from these, and not an address for each load */
    if (count >= step) {
        const int16_t *const end = x + count / step * step;
        do {
            HDE_ADD_COLUMNS(step);
        } while ((!HDE_SPECIALISES || count >= 2 * step) && x != end);
    }
    HDE_ADD_COLUMNS(count % step / 4 * 4);
    HDE_UNROLL_IF_KNOWN(3)
    for (at = 0; at < count % 4; at++) {
        __asm__ volatile("ldrsh %0, %1" : "=r"(even) : "m"(x[at]));
        odd = even;
        if (weight_bytes == 1) {
            HDE_SIX_ROWS(HDE_ADD_BYTE)
        } else {
            HDE_SIX_ROWS(HDE_ADD_HALF)
        }
    }
    HDE_SIX_ROWS(HDE_STORE_SUM)
}

/* The constant sizes let the compiler specialise the loop. */
HDE_HOT void hde_multiply_dsp(const uint8_t *weights, uint8_t weight_bytes, uint8_t rows, const int16_t *x,
                              uint16_t count, uint32_t *sums) {
    if (weight_bytes == 2) {
        hde_multiply_rows_dsp(weights, 2, rows, x, count, sums);
    } else if (rows == HDE_GROUP) {
        hde_multiply_rows_dsp(weights, 1, HDE_GROUP, x, count, sums);
    } else {
        hde_multiply_rows_dsp(weights, 1, rows, x, count, sums);
    }
}

/* With the offset times 2^14, the rounded upper word of its product is (entry * offset + 2^17) >> 18. */
HDE_ALWAYS_INLINE void hde_wave_dsp(uint32_t sum, uint32_t phase_shift, int16_t *wave) {
    uint32_t offset = (uint32_t)((int32_t)(sum << (24 - phase_shift)) >> 24);
    uint32_t index = (sum + (128u << phase_shift)) >> (phase_shift + 8) & 255, sine, cosine;
    __asm__ volatile("ldrsh %[sine], [%[sines], %[index], lsl #1]\n ldrsh %[cosine], [%[cosines], %[index], lsl #1]\n"
                     "mul %[offset], %[offset], %[step]\n smmulr %[index], %[sine], %[offset]\n"
                     "smmlar %[sine], %[cosine], %[offset], %[sine]\n sub %[cosine], %[cosine], %[index]"
                     : [index] "+&r"(index), [offset] "+&r"(offset), [sine] "=&r"(sine), [cosine] "=&r"(cosine)
                     : [sines] "r"(hde_sine), [cosines] "r"(hde_sine + 64), [step] "r"(25 << 14));
    __asm__ volatile("strh %2, %0\n strh %3, %1" : "=m"(wave[0]), "=m"(wave[1]) : "r"(cosine), "r"(sine));
}

/* Holds two inputs within their limits. */
HDE_ALWAYS_INLINE void hde_limit_pair_dsp(const uint8_t *limits, const int16_t *inputs, int16_t *x) {
    uint32_t value, limit, spare;
    __asm__ volatile("ldr %[value], %[inputs]\n ldr %[limit], %[limits]\n"
                     "ssub16 %[spare], %[value], %[limit]\n sel %[value], %[limit], %[value]\n"
                     "ssub16 %[limit], %[zero], %[limit]\n"
                     "ssub16 %[spare], %[value], %[limit]\n sel %[value], %[value], %[limit]\n str %[value], %[x]"
                     : [value] "=&r"(value), [limit] "=&r"(limit), [spare] "=&r"(spare),
                       [x] "=m"(*(hde_any_word *)(void *)x)
                     : [inputs] "m"(HDE_WORD(inputs)), [limits] "m"(HDE_WORD(limits)), [zero] "r"(0)
                     : "cc");
}

#endif
