/* AVX2 forms of the two inner loops of hde_act.c, chosen at run time. They give the same bits. */
#ifndef HDE_AVX2_H
#define HDE_AVX2_H

#include <immintrin.h>

#include "hde_tables.h"

#define HDE_AVX2 static inline __attribute__((target("avx2")))

/* Rows are read 16 weights at a time, so the file must go on for 32 bytes after the last one. */
static inline int hde_avx2_applies(const hde_policy *policy, const hde_block *block) {
    return __builtin_cpu_supports("avx2") && block->weight_bytes != 4 &&
           policy->file + policy->size - block->center >= 32;
}

HDE_AVX2 __m256i hde_load_256(const void *at) { return _mm256_loadu_si256((const __m256i *)at); }

HDE_AVX2 __attribute__((always_inline)) void hde_multiply_rows_avx2(const uint8_t *weights, size_t weight_bytes,
                                                                    uint8_t rows, const int16_t *x, int count,
                                                                    uint32_t *sums) {
    const __m256i lane = _mm256_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m256i total[8], first, second;
    int at, row;
    for (row = 0; row < 8; row++) total[row] = _mm256_setzero_si256();
    for (at = 0; at < count; at += 16) {
        const __m256i in_row = _mm256_cmpgt_epi16(_mm256_set1_epi16((int16_t)(count - at)), lane);
        const __m256i inputs = _mm256_and_si256(hde_load_256(x + at), in_row);
        for (row = 0; row < 8; row++) {
            if (row < rows) {
                const uint8_t *from = weights + (size_t)(row * count + at) * weight_bytes;
                const __m256i wide = weight_bytes == 1 ? _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)from))
                                                       : hde_load_256(from);
                total[row] = _mm256_add_epi32(total[row], _mm256_madd_epi16(wide, inputs));
            }
        }
    }
    first = _mm256_hadd_epi32(_mm256_hadd_epi32(total[0], total[1]), _mm256_hadd_epi32(total[2], total[3]));
    second = _mm256_hadd_epi32(_mm256_hadd_epi32(total[4], total[5]), _mm256_hadd_epi32(total[6], total[7]));
    _mm256_storeu_si256((__m256i *)sums, _mm256_add_epi32(_mm256_permute2x128_si256(first, second, 0x20),
                                                          _mm256_permute2x128_si256(first, second, 0x31)));
}

/* Fills all eight sums. The constant widths let the compiler specialise the loop. */
HDE_AVX2 void hde_multiply_avx2(const uint8_t *weights, uint8_t weight_bytes, uint8_t rows, const int16_t *x,
                                uint16_t count, uint32_t *sums) {
    if (weight_bytes == 1) {
        hde_multiply_rows_avx2(weights, 1, rows, x, count, sums);
    } else {
        hde_multiply_rows_avx2(weights, 2, rows, x, count, sums);
    }
}

/* The entries are in the low halves of the lanes. */
HDE_AVX2 __m256i hde_sine_avx2(__m256i index) {
    return _mm256_i32gather_epi32((const int *)(const void *)hde_sine, _mm256_and_si256(index, _mm256_set1_epi32(255)),
                                  2);
}

HDE_AVX2 __m256i hde_slope_avx2(__m256i entry, __m256i offset) {
    return _mm256_srai_epi32(_mm256_add_epi32(_mm256_madd_epi16(entry, offset), _mm256_set1_epi32(0x20000)), 18);
}

/* Always writes eight waves; the work area's padding takes any that are spare. */
HDE_AVX2 void hde_waves_avx2(const uint32_t *sums, uint8_t phase_shift, int16_t *waves) {
    const __m256i phase = _mm256_srl_epi32(hde_load_256(sums), _mm_cvtsi32_si128(phase_shift));
    const __m256i index = _mm256_srli_epi32(_mm256_add_epi32(phase, _mm256_set1_epi32(128)), 8);
    const __m256i offset =
        _mm256_mullo_epi16(_mm256_srai_epi32(_mm256_slli_epi32(phase, 24), 24), _mm256_set1_epi32(25));
    const __m256i sine = hde_sine_avx2(index), cosine = hde_sine_avx2(_mm256_add_epi32(index, _mm256_set1_epi32(64)));
    const __m256i real = _mm256_sub_epi32(cosine, hde_slope_avx2(sine, offset));
    const __m256i imaginary = _mm256_add_epi32(sine, hde_slope_avx2(cosine, offset));
    _mm256_storeu_si256((__m256i *)waves, _mm256_blend_epi16(real, _mm256_slli_epi32(imaginary, 16), 0xAA));
}

#endif
