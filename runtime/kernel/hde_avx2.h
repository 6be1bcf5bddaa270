/* AVX2 forms of the inner loops, chosen at run time. They give the same bits. */
#ifndef HDE_AVX2_H
#define HDE_AVX2_H

#include <immintrin.h>

#include "hde_bytes.h"
#include "hde_tables.h"

#define HDE_AVX2 static inline __attribute__((target("avx2")))
#define hde_has_vectors() __builtin_cpu_supports("avx2")

HDE_AVX2 __m128i hde_load_128(const void *at) { return _mm_loadu_si128((const __m128i *)at); }

HDE_AVX2 __m256i hde_load_256(const void *at) { return _mm256_loadu_si256((const __m256i *)at); }

/* The scales of eight inputs, with a mask for those that exist. */
typedef struct {
    __m256i mask;
    __m256 center, inv_scale, limit;
} hde_scales_avx2;

HDE_AVX2 __m256 hde_load_floats_avx2(const void *floats, int at, __m256i mask) {
    return _mm256_maskload_ps((const float *)(const void *)((const uint8_t *)floats + 4 * at), mask);
}

HDE_AVX2 hde_scales_avx2 hde_read_scales_avx2(const hde_block *block, int at, int count) {
    hde_scales_avx2 scales;
    scales.mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(count - at), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    scales.center = hde_load_floats_avx2(block->center, at, scales.mask);
    scales.inv_scale = hde_load_floats_avx2(block->inv_scale, at, scales.mask);
    scales.limit = _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(hde_load_128(block->limit + 2 * at)));
    return scales;
}

/* `features` are floats at any alignment. */
HDE_AVX2 __m256i hde_scale_eight_avx2(const hde_scales_avx2 *scales, const void *features, int at) {
    const __m256 centered = _mm256_sub_ps(hde_load_floats_avx2(features, at, scales->mask), scales->center);
    const __m256 below_limit = _mm256_min_ps(_mm256_mul_ps(centered, scales->inv_scale), scales->limit);
    return _mm256_cvttps_epi32(_mm256_max_ps(below_limit, _mm256_sub_ps(_mm256_setzero_ps(), scales->limit)));
}

/* It writes x up to a multiple of eight. */
HDE_AVX2 void hde_scale_avx2(const hde_block *block, int count, const void *features, int16_t *x) {
    int at;
    for (at = 0; at < count; at += 8) {
        const hde_scales_avx2 scales = hde_read_scales_avx2(block, at, count);
        const __m256i whole = hde_scale_eight_avx2(&scales, features, at);
        _mm_storeu_si128((__m128i *)(x + at),
                         _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1)));
    }
}

HDE_AVX2 __attribute__((always_inline)) void hde_multiply_rows_avx2(const uint8_t *weights, size_t weight_bytes,
                                                                    uint8_t rows, const int16_t *x, int count,
                                                                    uint32_t *sums) {
    const __m256i lane = _mm256_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const size_t stride = (size_t)count * weight_bytes;
    __m256i total[HDE_GROUP], first, second;
    uint8_t row;
    HDE_EACH_ROW(row, HDE_GROUP) total[row] = _mm256_setzero_si256();
    for (; count > 0; count -= 16, x += 16, weights += 16 * weight_bytes) {
        const __m256i in_row = _mm256_cmpgt_epi16(_mm256_set1_epi16((int16_t)count), lane);
        const __m256i inputs = _mm256_and_si256(hde_load_256(x), in_row);
        HDE_EACH_ROW(row, rows) {
            const uint8_t *from = weights + row * stride;
            const __m256i wide = weight_bytes == 1 ? _mm256_cvtepi8_epi16(hde_load_128(from)) : hde_load_256(from);
            total[row] = _mm256_add_epi32(total[row], _mm256_madd_epi16(wide, inputs));
        }
    }
    first = _mm256_hadd_epi32(_mm256_hadd_epi32(total[0], total[1]), _mm256_hadd_epi32(total[2], total[3]));
    second = _mm256_hadd_epi32(_mm256_hadd_epi32(total[4], total[5]), _mm256_hadd_epi32(total[6], total[7]));
    _mm256_storeu_si256((__m256i *)sums, _mm256_add_epi32(_mm256_permute2x128_si256(first, second, 0x20),
                                                          _mm256_permute2x128_si256(first, second, 0x31)));
}

/* Fills all eight sums. The constant sizes let the compiler specialise the loop. */
HDE_AVX2 void hde_multiply_vectors(const uint8_t *weights, uint8_t weight_bytes, uint8_t rows, const int16_t *x,
                                   uint16_t count, uint32_t *sums) {
    if (weight_bytes == 2) {
        hde_multiply_rows_avx2(weights, 2, rows, x, count, sums);
    } else if (rows == HDE_GROUP) {
        hde_multiply_rows_avx2(weights, 1, HDE_GROUP, x, count, sums);
    } else {
        hde_multiply_rows_avx2(weights, 1, rows, x, count, sums);
    }
}

HDE_AVX2 __m256i hde_table_index_avx2(__m256i phase) {
    const __m256i rounded = _mm256_add_epi32(phase, _mm256_set1_epi32(128));
    return _mm256_and_si256(_mm256_srli_epi32(rounded, 8), _mm256_set1_epi32(255));
}

/* Each lane of `entries` has the table's cosine in its low half and its sine in the high half, as has the result. */
HDE_AVX2 __m256i hde_interpolate_avx2(__m256i entries, __m256i phase) {
    const __m256i swap =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(2, 3, 0, 1, 6, 7, 4, 5, 10, 11, 8, 9, 14, 15, 12, 13));
    const __m256i low_byte =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12));
    const __m256i offset = _mm256_maddubs_epi16(_mm256_set1_epi16(25), _mm256_shuffle_epi8(phase, low_byte));
    const __m256i product = _mm256_mulhi_epi16(_mm256_shuffle_epi8(entries, swap), offset);
    const __m256i slope = _mm256_mulhrs_epi16(product, _mm256_set1_epi16(1 << 13)); /* (product + 2) >> 2 */
    return _mm256_add_epi16(entries, _mm256_sign_epi16(slope, _mm256_set1_epi32(0x0001FFFF)));
}

/* Always writes eight waves; the work area's padding takes any that are spare. */
HDE_AVX2 void hde_wave_vectors(const uint32_t *sums, uint8_t phase_shift, int16_t *waves) {
    const __m256i phase = _mm256_srl_epi32(hde_load_256(sums), _mm_cvtsi32_si128(phase_shift));
    const __m256i index = hde_table_index_avx2(phase);
    const __m256i cosine = _mm256_i32gather_epi32((const int *)(const void *)(hde_sine + 64), index, 2);
    const __m256i sine = _mm256_i32gather_epi32((const int *)(const void *)hde_sine, index, 2);
    _mm256_storeu_si256((__m256i *)waves,
                        hde_interpolate_avx2(_mm256_blend_epi16(cosine, _mm256_slli_epi32(sine, 16), 0xAA), phase));
}

#endif
