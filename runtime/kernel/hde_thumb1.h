/* The inner loops for the Cortex-M0, M0+ and M23. It gives the same bits.
 *
 * These can multiply in only eight registers, so a compiler spills the sums. Here they stay in the other six, which
 * ADD can reach, and up to six rows share each load of x. */
#ifndef HDE_THUMB1_H
#define HDE_THUMB1_H

#include "hde_bytes.h"
#include "hde_tables.h"

#define HDE_IF_ROW(rows, row, code) ".if " #rows " > " #row "\n" code "\n.endif\n"
#define HDE_ADD_ROW(rows, row, load, from, sum) \
    HDE_IF_ROW(rows, row, load " r7, " from "\n muls r7, r6\n add " sum ", r7")
#define HDE_STORE_ROW(rows, row, sum) HDE_IF_ROW(rows, row, "mov r7, " sum "\n str r7, [r3, #4 * " #row "]")

/* r0, r4 and r5 point to the ends of rows 0 to 2, and r2 counts up to zero. r3 is r2 plus three rows. r1 + r2 points
 * into x, so with bytes as weights both must advance. The sums are r8 to r12 and lr. */
#define HDE_THUMB1_ROWS(name, rows, bytes, load)                                                                       \
    static __attribute__((naked, noinline, unused)) void name(const uint8_t *weights HDE_UNNAMED,                      \
                                                              const int16_t *x HDE_UNNAMED, size_t stride HDE_UNNAMED, \
                                                              uint32_t *sums HDE_UNNAMED) {                            \
        __asm__(".syntax unified\n push {r4-r7, lr}\n"                                                                 \
                "mov r4, r8\n mov r5, r9\n mov r6, r10\n mov r7, r11\n push {r3-r7}\n"                                 \
                "adds r0, r2\n adds r4, r0, r2\n adds r5, r4, r2\n adds r1, r2\n"                                      \
                HDE_IF_ROW(rows, 3, "adds r3, r2, r2") "rsbs r2, r2, #0\n movs r7, #0\n mov r12, r7\n"                 \
                HDE_IF_ROW(rows, 1, "mov lr, r7") HDE_IF_ROW(rows, 2, "mov r8, r7") HDE_IF_ROW(rows, 3, "mov r9, r7")  \
                HDE_IF_ROW(rows, 4, "mov r10, r7") HDE_IF_ROW(rows, 5, "mov r11, r7")                                  \
                "1: ldrsh r6, [r1, r2]\n"                                                                              \
                HDE_ADD_ROW(rows, 0, load, "[r0, r2]", "r12") HDE_ADD_ROW(rows, 1, load, "[r4, r2]", "lr")             \
                HDE_ADD_ROW(rows, 2, load, "[r5, r2]", "r8") HDE_ADD_ROW(rows, 3, load, "[r0, r3]", "r9")              \
                HDE_ADD_ROW(rows, 4, load, "[r4, r3]", "r10") HDE_ADD_ROW(rows, 5, load, "[r5, r3]", "r11")            \
                HDE_IF_ROW(rows, 3, "adds r3, #" #bytes) ".if " #bytes " == 1\n adds r1, #1\n.endif\n"                 \
                "adds r2, #" #bytes "\n bne 1b\n pop {r3}\n"                                                           \
                HDE_STORE_ROW(rows, 0, "r12") HDE_STORE_ROW(rows, 1, "lr") HDE_STORE_ROW(rows, 2, "r8")                \
                HDE_STORE_ROW(rows, 3, "r9") HDE_STORE_ROW(rows, 4, "r10") HDE_STORE_ROW(rows, 5, "r11")               \
                "pop {r4-r7}\n mov r8, r4\n mov r9, r5\n mov r10, r6\n mov r11, r7\n pop {r4-r7, pc}");                \
    }
#define HDE_THUMB1_BOTH_WIDTHS(rows)                        \
    HDE_THUMB1_ROWS(hde_byte_rows_##rows, rows, 1, "ldrsb") \
    HDE_THUMB1_ROWS(hde_half_rows_##rows, rows, 2, "ldrsh")

HDE_THUMB1_BOTH_WIDTHS(1)
HDE_THUMB1_BOTH_WIDTHS(2)
HDE_THUMB1_BOTH_WIDTHS(3)
HDE_THUMB1_BOTH_WIDTHS(4)
HDE_THUMB1_BOTH_WIDTHS(5)
HDE_THUMB1_BOTH_WIDTHS(6)

/* 16-bit weights must be at an even address. */
HDE_ALWAYS_INLINE void hde_multiply_thumb1(const uint8_t *weights, uint8_t weight_bytes, uint8_t rows, const int16_t *x,
                                           uint16_t count, uint32_t *sums) {
    static void (*const loops[2][6])(const uint8_t *, const int16_t *, size_t, uint32_t *) = {
        {hde_byte_rows_1, hde_byte_rows_2, hde_byte_rows_3, hde_byte_rows_4, hde_byte_rows_5, hde_byte_rows_6},
        {hde_half_rows_1, hde_half_rows_2, hde_half_rows_3, hde_half_rows_4, hde_half_rows_5, hde_half_rows_6},
    };
    loops[weight_bytes - 1][rows - 1](weights, x, (size_t)count * weight_bytes, sums);
}

/* It takes one instruction more when it clips. A compiler's branches vary more, and take more flash. */
HDE_ALWAYS_INLINE int16_t hde_clamp_thumb1(int32_t value, int32_t limit) {
    __asm__(".syntax unified\n cmp %0, %1\n ble 1f\n movs %0, %1\n1: cmn %0, %1\n bge 2f\n rsbs %0, %1, #0\n2:"
            : "+&l"(value)
            : "l"(limit)
            : "cc");
    if (value != (int16_t)value) __builtin_unreachable();
    return (int16_t)value;
}

/* The phase less its signed low byte is 256 times the nearest entry's index. */
HDE_ALWAYS_INLINE void hde_wave_thumb1(uint32_t phase, int16_t *wave) {
    int32_t offset, sine, cosine;
    __asm__ volatile(".syntax unified\n"
                     "sxtb %[offset], %[at]\n subs %[at], %[offset]\n uxth %[at], %[at]\n lsrs %[at], #7\n"
                     "ldrsh %[sine], [%[sines], %[at]]\n adds %[at], #128\n ldrsh %[cosine], [%[sines], %[at]]\n"
                     "movs %[at], #25\n muls %[offset], %[at]\n movs %[at], %[sine]\n"
                     "muls %[at], %[offset]\n add %[at], %[half]\n asrs %[at], #18\n subs %[at], %[cosine], %[at]\n"
                     "muls %[cosine], %[offset]\n add %[cosine], %[half]\n"
                     "asrs %[cosine], #18\n adds %[sine], %[cosine]"
                     : [at] "+&l"(phase), [offset] "=&l"(offset), [sine] "=&l"(sine), [cosine] "=&l"(cosine)
                     : [sines] "l"(hde_sine), [half] "r"(0x20000)
                     : "cc");
    __asm__ volatile("strh %2, %0\n strh %3, %1" : "=m"(wave[0]), "=m"(wave[1]) : "l"(phase), "l"(sine));
}

#endif
