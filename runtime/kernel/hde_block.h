/* One block's arithmetic: encode the inputs as phases, turn those into waves, and read the waves out.
 * An MLP has layers of rectified units in place of the waves. */
#ifndef HDE_BLOCK_H
#define HDE_BLOCK_H

#include "hde_bytes.h"
#include "hde_tables.h"

#ifdef HDE_AVR_PATH
#include "hde_avr.h"
#endif
#ifdef HDE_THUMB1_PATH
#include "hde_thumb1.h"
#endif
#ifdef HDE_DSP_PATH
#include "hde_dsp.h"
#endif
#ifdef HDE_NEON_PATH
#include "hde_neon.h"
#endif
#ifdef HDE_AVX2_PATH
#include "hde_avx2.h"
#endif

HDE_SMALL int16_t hde_clamp(int32_t value, int16_t limit) {
#ifdef HDE_THUMB1_PATH
    return hde_clamp_thumb1(value, limit);
#else
    if (value > limit) value = limit;
    if (value < -limit) value = -limit;
    return (int16_t)value;
#endif
}

static inline uint32_t hde_add_product(uint32_t sum, int16_t x, int8_t weight) {
#if defined(__AVR_HAVE_MUL__) && defined(__GNUC__)
    uint8_t sign; /* avr-gcc would widen both to 32 bits and call a library routine */
    __asm__("mulsu %[weight], %A[x] \n sbc %[sign], %[sign] \n"
            "add %A[sum], r0 \n adc %B[sum], r1 \n adc %C[sum], %[sign] \n adc %D[sum], %[sign] \n"
            "muls %[weight], %B[x] \n sbc %[sign], %[sign] \n"
            "add %B[sum], r0 \n adc %C[sum], r1 \n adc %D[sum], %[sign] \n clr r1"
            : [sum] "+&r"(sum), [sign] "=&r"(sign)
            : [x] "a"(x), [weight] "a"(weight));
    return sum;
#else
    return sum + (uint32_t)((int32_t)x * weight);
#endif
}

/* Sums are unsigned because a phase is meant to wrap, and signed overflow is undefined. */
static inline uint32_t hde_dot(uint8_t memory, const uint8_t *weights, uint8_t weight_bytes, const int16_t *x,
                               uint16_t count) {
    const int16_t *end = x + count;
    uint32_t sum = 0;
#ifdef HDE_AVR_PATH
    if (hde_is_in_flash(memory) && (!HDE_FLOAT_WEIGHTS || weight_bytes != 4)) {
        return hde_dot_avr(weights, weight_bytes, x, count);
    }
#endif
    if (weight_bytes == 1) {
        for (; x < end; x++, weights++) sum = hde_add_product(sum, *x, (int8_t)hde_u8(memory, weights));
    } else if (weight_bytes == 2) {
        for (; x < end; x++, weights += 2) sum += (uint32_t)((int32_t)*x * (int16_t)hde_u16(memory, weights));
    } else if (HDE_FLOAT_WEIGHTS) {
        float total = 0;
        for (; x < end; x++, weights += 4) total = hde_sum(total, hde_product(*x, hde_f32(memory, weights)));
        sum = (uint32_t)hde_truncate(total);
    }
    return sum;
}

/* Multiplies x by up to HDE_GROUP rows of a matrix. */
HDE_HOT void hde_multiply(uint8_t memory, const hde_block *block, const uint8_t *weights, uint8_t rows,
                          const int16_t *x, uint16_t count, uint32_t *sums) {
    const uint8_t weight_bytes = block->weight_bytes;
    uint8_t i;
#ifdef HDE_VECTOR_PATH
    if (block->uses_vectors) {
        hde_multiply_vectors(weights, weight_bytes, rows, x, count, sums);
        return;
    }
#endif
#ifdef HDE_DSP_PATH
    if (weight_bytes != 4) {
        hde_multiply_dsp(weights, weight_bytes, rows, x, count, sums);
        return;
    }
#endif
#ifdef HDE_THUMB1_PATH
    if (weight_bytes == 1 || (weight_bytes == 2 && (uintptr_t)block->phi % 2 == 0)) {
        hde_multiply_thumb1(weights, weight_bytes, rows, x, count, sums);
        return;
    }
#endif
    for (i = 0; i < rows; i++, weights += (size_t)count * weight_bytes) {
        sums[i] = hde_dot(memory, weights, weight_bytes, x, count);
    }
}

/* (entry * offset + 2^17) >> 18, in two shifts because AVR has only the first for free. */
HDE_SMALL int16_t hde_slope(int16_t entry, int16_t offset) {
    return (int16_t)(((int16_t)((int32_t)entry * offset >> 16) + 2) >> 2);
}

/* The nearest table entry, corrected along its slope. A turn is 65536, and 25 / 4 stands for 2 pi. */
HDE_SMALL void hde_wave(uint32_t phase, int16_t *wave) {
    const uint8_t index = (uint8_t)(((uint16_t)phase + 128u) >> 8);
    const int16_t offset = (int16_t)((int8_t)(uint8_t)phase * 25);
    const int16_t sine = HDE_LOOK_UP(hde_sine, index), cosine = HDE_LOOK_UP(hde_sine, (uint8_t)(index + 64));
    wave[0] = (int16_t)(cosine - hde_slope(sine, offset));
    wave[1] = (int16_t)(sine + hde_slope(cosine, offset));
}

HDE_HOT void hde_encode_group(uint8_t memory, const hde_block *block, const uint8_t *phi, uint8_t rows,
                              const int16_t *x, int16_t *waves) {
    uint32_t sums[HDE_GROUP];
    uint8_t i;
    hde_multiply(memory, block, phi, rows, x, block->inputs, sums);
#ifdef HDE_VECTOR_PATH
    if (block->uses_vectors) {
        hde_wave_vectors(sums, block->phase_shift, waves);
        return;
    }
#endif
    HDE_UNROLL_IF_KNOWN(8)
    for (i = 0; i < rows; i++) {
#if defined(HDE_DSP_PATH)
        hde_wave_dsp(sums[i], block->phase_shift, waves + 2 * i);
#elif defined(HDE_THUMB1_PATH)
        hde_wave_thumb1(sums[i] >> block->phase_shift, waves + 2 * i);
#elif defined(HDE_AVR_PATH)
        hde_wave_avr((uint16_t)(sums[i] >> block->phase_shift), waves + 2 * i);
#else
        hde_wave(sums[i] >> block->phase_shift, waves + 2 * i);
#endif
    }
}

#define HDE_MAX_ACTIVATION 4096

HDE_HOT void hde_rectify_group(uint8_t memory, const hde_block *block, const uint8_t *weights, uint8_t rows,
                               const int16_t *x, uint16_t count, const uint8_t *offsets, uint8_t shift, int16_t *units) {
    uint32_t sums[HDE_GROUP];
    uint8_t i;
    hde_multiply(memory, block, weights, rows, x, count, sums);
    HDE_UNROLL_IF_KNOWN(8)
    for (i = 0; i < rows; i++) {
        const int32_t value = ((int32_t)sums[i] >> shift) + (int16_t)hde_u16(memory, offsets + 2 * i);
        units[i] = (int16_t)(value < 0 ? 0 : value > HDE_MAX_ACTIVATION ? HDE_MAX_ACTIVATION : value);
    }
}

/* From the `count` values of x to one layer's units. Returns where the next layer's weights are. */
HDE_HOT const uint8_t *hde_rectify(uint8_t memory, const hde_block *block, uint8_t layer, const uint8_t *weights,
                                   const int16_t *x, uint16_t count, int16_t *units) {
    const size_t stride = (size_t)count * block->weight_bytes;
    const uint8_t *offsets = hde_offsets(block) + (size_t)2 * layer * block->dimensions;
    const uint8_t shift = hde_u8(memory, hde_layer_shifts(block) + layer), rest = block->dimensions % HDE_GROUP;
    uint16_t left;
    for (left = block->dimensions / HDE_GROUP; left; left--) {
        hde_rectify_group(memory, block, weights, HDE_GROUP, x, count, offsets, shift, units);
        weights += HDE_GROUP * stride;
        offsets += 2 * HDE_GROUP;
        units += HDE_GROUP;
    }
    if (rest) hde_rectify_group(memory, block, weights, rest, x, count, offsets, shift, units);
    return weights + rest * stride;
}

/* The layers take turns at the two halves of the waves' room, so that the last ends in the first half. */
HDE_HOT void hde_run_layers(uint8_t memory, const hde_block *block, int16_t *x) {
    int16_t *from = x + block->inputs + (block->layers % 2 ? 0 : block->dimensions);
    int16_t *to = x + block->inputs + (block->layers % 2 ? block->dimensions : 0);
    const uint8_t *weights = hde_rectify(memory, block, 0, block->phi, x, block->inputs, from);
    uint8_t layer;
    for (layer = 1; layer < block->layers; layer++) {
        int16_t *const written = to;
        weights = hde_rectify(memory, block, layer, weights, from, block->dimensions, to);
        to = from;
        from = written;
    }
}

/* The waves follow the inputs. */
HDE_HOT void hde_encode(uint8_t memory, const hde_block *block, int16_t *x) {
    const size_t stride = (size_t)block->inputs * block->weight_bytes;
    const uint8_t *phi = block->phi;
    int16_t *waves = x + block->inputs;
    uint16_t left;
    if (hde_layers(block)) {
        hde_run_layers(memory, block, x);
        return;
    }
#ifdef HDE_AVR_PATH
    if (hde_is_in_flash(memory) && hde_has_short_phases(block)) {
        hde_encode_short_phases(block, x);
        return;
    }
#endif
    for (left = block->dimensions / HDE_GROUP; left; left--, phi += HDE_GROUP * stride, waves += 2 * HDE_GROUP) {
        hde_encode_group(memory, block, phi, HDE_GROUP, x, waves);
    }
    if (block->dimensions % HDE_GROUP) hde_encode_group(memory, block, phi, block->dimensions % HDE_GROUP, x, waves);
}

/* The sums, without their bias, of the outputs from `first` on: HDE_GROUP of them, or those that are left. */
HDE_HOT void hde_read_out(uint8_t memory, const hde_block *block, const int16_t *x, uint16_t first, uint32_t *sums) {
    const uint16_t left = (uint16_t)(block->outputs - first), count = hde_readout_width(block);
    hde_multiply(memory, block, block->readout + (size_t)first * count * block->weight_bytes,
                 left < HDE_GROUP ? (uint8_t)left : HDE_GROUP, x + block->inputs, count, sums);
}

HDE_SMALL int32_t hde_biased(uint8_t memory, const hde_block *block, uint16_t output, uint32_t sum) {
    return (int32_t)(sum + hde_u32(memory, block->bias + 4 * output));
}

/* From 4096 for one, to HDE_FULL_SCALE for one. */
static inline int16_t hde_squash(int32_t value) {
    const int16_t clamped = hde_clamp(value, HDE_TANH_STEPS * 256 - 1);
    const uint16_t magnitude = (uint16_t)(clamped < 0 ? -clamped : clamped);
    const int16_t below = HDE_LOOK_UP(hde_tanh, magnitude >> 8), above = HDE_LOOK_UP(hde_tanh, (magnitude >> 8) + 1);
    const int16_t level = (int16_t)(below + (((int32_t)(above - below) * (magnitude & 255) + 128) >> 8));
    return (int16_t)(clamped < 0 ? -level : level);
}

HDE_HOT int16_t hde_continuous_level(uint8_t memory, const hde_block *block, uint16_t output, uint32_t sum) {
    const int16_t coarse =
        hde_clamp(hde_biased(memory, block, output, sum) >> hde_u8(memory, block->shift + output), 32767);
    const int32_t value = ((int32_t)coarse * (int16_t)hde_u16(memory, block->multiplier + 2 * output)) >> 12;
    return block->squash ? hde_squash(value) : hde_clamp(value, HDE_FULL_SCALE);
}

/* For a block whose outputs are all continuous. `levels` may be x. */
HDE_HOT void hde_continuous_levels(uint8_t memory, const hde_block *block, const int16_t *x, int16_t *levels) {
    uint32_t sums[HDE_GROUP];
    uint16_t first;
    uint8_t i;
    HDE_UNROLL_IF_KNOWN(2)
    for (first = 0; first < block->outputs; first += HDE_GROUP) {
        hde_read_out(memory, block, x, first, sums);
        HDE_UNROLL_IF_KNOWN(8)
        for (i = 0; i < HDE_GROUP; i++) {
            if (first + i < block->outputs) levels[first + i] = hde_continuous_level(memory, block, first + i, sums[i]);
        }
    }
}

HDE_SMALL int16_t hde_limit_input(uint8_t memory, const hde_block *block, uint16_t input, int32_t value) {
    return hde_clamp(value, (int16_t)hde_u16(memory, block->limit + 2 * input));
}

HDE_HOT void hde_limit(uint8_t memory, const hde_block *block, uint16_t count, const int16_t *inputs, int16_t *x) {
    uint16_t i = 0;
#ifdef HDE_DSP_PATH
    HDE_UNROLL_IF_KNOWN(16)
    for (; i + 1 < count; i += 2) hde_limit_pair_dsp(block->limit + 2 * i, inputs + i, x + i);
#endif
    HDE_UNROLL_IF_KNOWN(32)
    for (; i < count; i++) x[i] = hde_limit_input(memory, block, i, inputs[i]);
}

HDE_HOT int16_t hde_scale_input(uint8_t memory, const hde_block *block, uint16_t input, float value) {
    const float centered = hde_difference(value, hde_f32(memory, block->center + 4 * input));
    const float inv_scale = hde_f32(memory, block->inv_scale + 4 * input);
#if defined(HDE_AVR_PATH)
    const int16_t scaled = hde_avr_whole_product(centered, inv_scale);
    const int16_t limit = (int16_t)hde_u16(memory, block->limit + 2 * input);
    return scaled > limit ? limit : scaled < -limit ? -limit : scaled;
#elif defined(HDE_SOFT_FLOAT_PATH)
    return hde_limit_input(memory, block, input, hde_soft_whole_product(centered, inv_scale));
#else
    return hde_limit_input(memory, block, input, hde_truncate(hde_product(centered, inv_scale)));
#endif
}

#endif
