/* NEON forms of the inner loops, for the Raspberry Pi. They give the same bits. */
#ifndef HDE_NEON_H
#define HDE_NEON_H

#include <arm_neon.h>

#include "hde_bytes.h"
#include "hde_tables.h"

#ifdef __ARM_NEON
#define HDE_NEON static inline
#define hde_has_vectors() 1
#else /* a 32-bit system also runs on processors without NEON, such as the Pi Zero's */
#include <sys/auxv.h>

#define HDE_NEON static inline __attribute__((target("fpu=neon")))
#define hde_has_vectors() ((getauxval(AT_HWCAP) & HWCAP_ARM_NEON) != 0)
#endif

/* Adds the products of eight columns to each row's four partial sums. */
HDE_NEON __attribute__((always_inline)) void hde_add_columns_neon(const uint8_t *weights, size_t weight_bytes,
                                                                  size_t stride, uint8_t rows, int16x8_t x,
                                                                  int32x4_t *total) {
    uint8_t row;
    HDE_EACH_ROW(row, rows) {
        const uint8_t *from = weights + row * stride;
        const int16x8_t wide =
            weight_bytes == 1 ? vmovl_s8(vreinterpret_s8_u8(vld1_u8(from))) : vreinterpretq_s16_u8(vld1q_u8(from));
        total[row] = vmlal_s16(total[row], vget_low_s16(wide), vget_low_s16(x));
#ifdef __aarch64__
        total[row] = vmlal_high_s16(total[row], wide, x);
#else
        total[row] = vmlal_s16(total[row], vget_high_s16(wide), vget_high_s16(x));
#endif
    }
}

HDE_NEON __attribute__((always_inline)) int32x4_t hde_add_neighbours_neon(int32x4_t first, int32x4_t second) {
#ifdef __aarch64__
    return vpaddq_s32(first, second);
#else
    return vcombine_s32(vpadd_s32(vget_low_s32(first), vget_high_s32(first)),
                        vpadd_s32(vget_low_s32(second), vget_high_s32(second)));
#endif
}

HDE_NEON __attribute__((always_inline)) void hde_multiply_rows_neon(const uint8_t *weights, size_t weight_bytes,
                                                                    uint8_t rows, const int16_t *x, size_t count,
                                                                    uint32_t *sums) {
    static const int16_t mask[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    const size_t stride = count * weight_bytes;
    int32x4_t total[HDE_GROUP];
    uint8_t row;
    HDE_EACH_ROW(row, HDE_GROUP) total[row] = vdupq_n_s32(0);
    for (; count >= 8; count -= 8, x += 8, weights += 8 * weight_bytes) {
        hde_add_columns_neon(weights, weight_bytes, stride, rows, vld1q_s16(x), total);
    }
    if (count) {
        hde_add_columns_neon(weights, weight_bytes, stride, rows, vandq_s16(vld1q_s16(x), vld1q_s16(mask + 8 - count)),
                             total);
    }
    for (row = 0; row < HDE_GROUP; row += 4) {
        const int32x4_t first = hde_add_neighbours_neon(total[row], total[row + 1]);
        const int32x4_t second = hde_add_neighbours_neon(total[row + 2], total[row + 3]);
        vst1q_u32(sums + row, vreinterpretq_u32_s32(hde_add_neighbours_neon(first, second)));
    }
}

/* Fills all eight sums. The constant sizes let the compiler specialise the loop. */
HDE_NEON void hde_multiply_vectors(const uint8_t *weights, uint8_t weight_bytes, uint8_t rows, const int16_t *x,
                                   uint16_t count, uint32_t *sums) {
    if (weight_bytes == 2) {
        hde_multiply_rows_neon(weights, 2, rows, x, count, sums);
    } else if (rows == HDE_GROUP) {
        hde_multiply_rows_neon(weights, 1, HDE_GROUP, x, count, sums);
    } else {
        hde_multiply_rows_neon(weights, 1, rows, x, count, sums);
    }
}

/* (entry * offset + 2^17) >> 18. The doubling multiplication has already shifted by 15. */
HDE_NEON int16x8_t hde_slope_neon(int16x8_t entry, int16x8_t offset) {
    return vrshrq_n_s16(vqdmulhq_s16(entry, offset), 3);
}

/* Always writes eight waves; the work area's padding takes any that are spare. */
HDE_NEON void hde_wave_vectors(const uint32_t *sums, uint8_t phase_shift, int16_t *waves) {
    const int32x4_t shift = vdupq_n_s32(-phase_shift);
    const uint16x8_t phase =
        vcombine_u16(vmovn_u32(vshlq_u32(vld1q_u32(sums), shift)), vmovn_u32(vshlq_u32(vld1q_u32(sums + 4), shift)));
    const int16x8_t offset = vmull_s8(vreinterpret_s8_u8(vmovn_u16(phase)), vdup_n_s8(25));
    int16x8_t sine = vdupq_n_s16(0), cosine = sine;
    int16x8x2_t wave;
    uint8_t index[8];
    vst1_u8(index, vrshrn_n_u16(phase, 8));
#define HDE_LOOK_UP_LANE(lane)                                 \
    sine = vld1q_lane_s16(hde_sine + index[lane], sine, lane); \
    cosine = vld1q_lane_s16(hde_sine + index[lane] + 64, cosine, lane);
    HDE_LOOK_UP_LANE(0) HDE_LOOK_UP_LANE(1) HDE_LOOK_UP_LANE(2) HDE_LOOK_UP_LANE(3)
    HDE_LOOK_UP_LANE(4) HDE_LOOK_UP_LANE(5) HDE_LOOK_UP_LANE(6) HDE_LOOK_UP_LANE(7)
    wave.val[0] = vsubq_s16(cosine, hde_slope_neon(sine, offset));
    wave.val[1] = vaddq_s16(sine, hde_slope_neon(cosine, offset));
    vst2q_s16(waves, wave);
}

#endif
