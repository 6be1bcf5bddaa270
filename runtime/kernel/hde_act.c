/* One control step: scale the readings, encode them as phases, read the waves out, apply the heads. */
#include "hde_front_end.h"
#include "hde_tables.h"

#define HDE_GROUP 8 /* rows that one call of hde_multiply takes */

#if defined(HDE_USE_AVX2) && defined(__x86_64__) && defined(__GNUC__)
#include "hde_avx2.h"
#define HDE_HAS_AVX2_PATH
#endif

static inline int16_t hde_clamp(int32_t value, int16_t limit) {
    return (int16_t)(value > limit ? limit : value < -limit ? -limit : value);
}

/* Toward zero, saturating at 2^30. */
static inline int32_t hde_truncate(float value) {
    uint32_t bits = hde_bits(value);
    if ((bits & 0x7FFFFFFFUL) >= 0x4E800000UL) return bits >> 31 ? -0x40000000L : 0x40000000L;
    return (int32_t)value;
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
static uint32_t hde_dot(uint8_t memory, const uint8_t *weights, uint8_t weight_bytes, const int16_t *x,
                        uint16_t count) {
    const int16_t *end = x + count;
    uint32_t sum = 0;
    if (weight_bytes == 1) {
        for (; x < end; x++, weights++) sum = hde_add_product(sum, *x, (int8_t)hde_u8(memory, weights));
    } else if (weight_bytes == 2) {
        for (; x < end; x++, weights += 2) sum += (uint32_t)((int32_t)*x * (int16_t)hde_u16(memory, weights));
    } else if (HDE_FLOAT_WEIGHTS) {
        float total = 0;
        for (; x < end; x++, weights += 4) total = hde_rounded(total + hde_rounded(*x * hde_f32(memory, weights)));
        sum = (uint32_t)hde_truncate(total);
    }
    return sum;
}

/* Multiplies x by the next rows of a matrix: HDE_GROUP of them, or the `rows` that are left. Returns how many. */
static uint8_t hde_multiply(const hde_policy *policy, const hde_block *block, const uint8_t **weights, uint16_t rows,
                            const int16_t *x, uint16_t count, uint32_t *sums) {
    const uint8_t taken = rows < HDE_GROUP ? (uint8_t)rows : HDE_GROUP, *row = *weights;
    const size_t stride = (size_t)count * block->weight_bytes;
    uint8_t i;
    *weights += taken * stride;
#ifdef HDE_HAS_AVX2_PATH
    if (hde_avx2_applies(policy, block)) {
        hde_multiply_avx2(row, block->weight_bytes, taken, x, count, sums);
        return taken;
    }
#endif
    for (i = 0; i < taken; i++, row += stride) sums[i] = hde_dot(policy->memory, row, block->weight_bytes, x, count);
    return taken;
}

/* The nearest table entry, corrected along its slope. A turn is 65536, and 25 / 4 stands for 2 pi. */
static inline void hde_wave(uint16_t phase, int16_t *wave) {
    const uint8_t index = (uint8_t)((phase + 128u) >> 8);
    const int16_t offset = (int16_t)((int8_t)(uint8_t)phase * 25);
    const int16_t sine = HDE_LOOK_UP(hde_sine, index), cosine = HDE_LOOK_UP(hde_sine, (uint8_t)(index + 64));
    wave[0] = (int16_t)(cosine - (((int32_t)sine * offset + 0x20000L) >> 18));
    wave[1] = (int16_t)(sine + (((int32_t)cosine * offset + 0x20000L) >> 18));
}

static void hde_encode(const hde_policy *policy, const hde_block *block, const int16_t *x, int16_t *waves) {
    const uint8_t *phi = block->phi;
    uint32_t sums[HDE_GROUP];
    uint16_t left;
    uint8_t i, taken;
    for (left = block->dimensions; left; left = (uint16_t)(left - taken), waves += 2 * taken) {
        taken = hde_multiply(policy, block, &phi, left, x, block->inputs, sums);
#ifdef HDE_HAS_AVX2_PATH
        if (hde_avx2_applies(policy, block)) {
            hde_waves_avx2(sums, block->phase_shift, waves);
            continue;
        }
#endif
        for (i = 0; i < taken; i++) hde_wave((uint16_t)(sums[i] >> block->phase_shift), waves + 2 * i);
    }
}

/* From 4096 for one, to HDE_FULL_SCALE for one. */
static int16_t hde_squash(int32_t value) {
    const int16_t clamped = hde_clamp(value, HDE_TANH_STEPS * 256 - 1);
    const uint16_t magnitude = (uint16_t)(clamped < 0 ? -clamped : clamped);
    const int16_t below = HDE_LOOK_UP(hde_tanh, magnitude >> 8), above = HDE_LOOK_UP(hde_tanh, (magnitude >> 8) + 1);
    const int16_t level = (int16_t)(below + (((int32_t)(above - below) * (magnitude & 255) + 128) >> 8));
    return (int16_t)(clamped < 0 ? -level : level);
}

static int16_t hde_continuous_level(uint8_t memory, const hde_block *block, uint16_t output, int32_t sum) {
    const int16_t coarse = hde_clamp(sum >> hde_u8(memory, block->shift + output), 32767);
    const int32_t value = ((int32_t)coarse * (int16_t)hde_u16(memory, block->multiplier + 2 * output)) >> 12;
    return block->squash ? hde_squash(value) : hde_clamp(value, HDE_FULL_SCALE);
}

static void hde_read_out(const hde_policy *policy, const hde_block *block, const int16_t *waves, int16_t *levels) {
    const uint8_t *readout = block->readout;
    uint32_t sums[HDE_GROUP];
    uint16_t action, choice, output = 0;
    for (action = 0; action < policy->actions; action++) {
        const hde_action_channel channel = hde_read_action(policy, action);
        const uint16_t choices = hde_output_count(&channel);
        int32_t best = 0;
        for (choice = 0; choice < choices; choice++, output++) {
            int32_t sum;
            if (output % HDE_GROUP == 0) {
                hde_multiply(policy, block, &readout, (uint16_t)(block->outputs - output), waves,
                             (uint16_t)(2 * block->dimensions), sums);
            }
            sum = (int32_t)(sums[output % HDE_GROUP] + hde_u32(policy->memory, block->bias + 4 * output));
            if (!channel.discrete) {
                levels[action] = hde_continuous_level(policy->memory, block, output, sum);
            } else if (choice == 0 || sum > best) { /* a tie goes to the first */
                best = sum;
                levels[action] = (int16_t)choice;
            }
        }
    }
}

static inline int16_t hde_limit_input(uint8_t memory, const hde_block *block, uint16_t input, int32_t value) {
    return hde_clamp(value, (int16_t)hde_u16(memory, block->limit + 2 * input));
}

static int16_t hde_scale_input(uint8_t memory, const hde_block *block, uint16_t input, float value) {
    const float centered = hde_rounded(value - hde_f32(memory, block->center + 4 * input));
    const float scaled = hde_rounded(centered * hde_f32(memory, block->inv_scale + 4 * input));
    return hde_limit_input(memory, block, input, hde_truncate(scaled));
}

static void hde_scale(const hde_policy *policy, const hde_block *block, const int16_t *work, const float *observation,
                      int16_t *x) {
    uint16_t i;
    (void)work;
    for (i = 0; i < policy->features; i++) {
#if HDE_FEATURE_KINDS
        const float feature = policy->front_end ? hde_recall(work, i) : observation[i];
#else
        const float feature = observation[i];
#endif
        x[i] = hde_scale_input(policy->memory, block, i, feature);
    }
}

static void hde_limit(const hde_policy *policy, const hde_block *block, const int16_t *inputs, int16_t *x) {
    uint16_t i;
    for (i = 0; i < policy->features; i++) x[i] = hde_limit_input(policy->memory, block, i, inputs[i]);
}

static void hde_run_base(const hde_policy *policy, int16_t *x, int16_t *levels) {
    int16_t *waves = x + policy->base.inputs;
    hde_encode(policy, &policy->base, x, waves);
    hde_read_out(policy, &policy->base, waves, levels);
}

static float hde_action_from_level(const hde_action_channel *channel, int16_t level) {
    float action;
    if (channel->discrete) return (float)((int32_t)channel->low + level);
    action = hde_between(channel->low, channel->high, (float)((int32_t)level + HDE_FULL_SCALE) * (1.0f / 32768));
    return level == HDE_FULL_SCALE || channel->high < action ? channel->high : action;
}

#if HDE_RESIDUALS
static inline int16_t hde_level_within(int32_t level, int16_t low, int16_t high) {
    return (int16_t)(level < low ? low : level > high ? high : level);
}

/* x holds the scaled features. Afterwards it holds the residual's outputs, as levels. */
static void hde_run_residual(const hde_policy *policy, int16_t *x, const int16_t *base_levels) {
    const hde_block *block = &policy->residual;
    const uint8_t *readout = block->readout;
    int16_t *waves = x + block->inputs;
    uint32_t sums[HDE_GROUP];
    uint16_t i;
    for (i = 0; i < policy->actions; i++) {
        const float unit = (float)base_levels[i] * (hde_action_at(policy, i).discrete ? 1.0f : 1.0f / HDE_FULL_SCALE);
        x[policy->features + i] = hde_scale_input(policy->memory, block, (uint16_t)(policy->features + i), unit);
    }
    hde_encode(policy, block, x, waves);
    for (i = 0; i < block->outputs; i++) {
        if (i % HDE_GROUP == 0) {
            hde_multiply(policy, block, &readout, (uint16_t)(block->outputs - i), waves,
                         (uint16_t)(2 * block->dimensions), sums);
        }
        x[i] = hde_continuous_level(policy->memory, block, i,
                                    (int32_t)(sums[i % HDE_GROUP] + hde_u32(policy->memory, block->bias + 4 * i)));
    }
}

static inline int32_t hde_correction(const hde_terms *terms, int16_t residual) {
    return ((int32_t)residual * (int32_t)terms->scale + HDE_FULL_SCALE / 2) >> 14;
}

static void hde_correct_levels(const hde_policy *policy, int16_t *x, int16_t *levels) {
    uint16_t i;
    hde_run_residual(policy, x, levels);
    for (i = 0; i < policy->actions; i++) {
        const hde_terms terms = hde_read_terms(policy, i);
        if (terms.scale) levels[i] = hde_level_within(levels[i] + hde_correction(&terms, *x++), terms.low, terms.high);
    }
}

/* The correction is added to the base's own float, so a correction of zero leaves it as it is. */
static void hde_correct_outside_base(const hde_policy *policy, int16_t *x, int16_t *levels, const float *base,
                                     float *action) {
    uint16_t i;
    for (i = 0; i < policy->actions; i++) {
        const hde_action_channel channel = hde_action_at(policy, i);
        float steps = hde_rounded((action[i] = hde_within(base[i], channel.low, channel.high)) - channel.low);
        if (!channel.discrete) steps = hde_rounded(steps / hde_rounded(channel.high - channel.low)) * 32768;
        levels[i] = (int16_t)((int32_t)hde_rounded(steps + 0.5f) - (channel.discrete ? 0 : HDE_FULL_SCALE));
    }
    hde_run_residual(policy, x, levels);
    for (i = 0; i < policy->actions; i++) {
        const hde_action_channel channel = hde_action_at(policy, i);
        const hde_terms terms = hde_read_terms(policy, i);
        if (channel.discrete) action[i] = hde_action_from_level(&channel, levels[i]);
        if (terms.scale) {
            const float fraction = hde_rounded((float)hde_correction(&terms, *x++) * (1.0f / 32768));
            const float change = hde_rounded(hde_rounded(channel.high - channel.low) * fraction);
            action[i] = hde_within(hde_rounded(action[i] + change), hde_action_from_level(&channel, terms.low),
                                   hde_action_from_level(&channel, terms.high));
        }
    }
}
#endif

HDE_API void hde_reset(const hde_policy *policy, int16_t *work) {
    uint16_t i;
    for (i = 0; i < policy->work_size; i++) work[i] = 0;
}

/* `work` holds the front end's state, then the levels, then a block's inputs, then its waves. */
HDE_API void hde_act_int(const hde_policy *policy, int16_t *work, const int16_t *inputs, int16_t *levels) {
    int16_t *x = work + hde_state_elements(policy) + policy->actions;
    if (!HDE_RESIDUALS || policy->base.dimensions) {
        hde_limit(policy, &policy->base, inputs, x);
        hde_run_base(policy, x, levels);
        inputs += policy->features;
    } else {
#if HDE_RESIDUALS
        uint16_t i;
        for (i = 0; i < policy->actions; i++) {
            const hde_action_channel channel = hde_action_at(policy, i);
            const int16_t level = inputs[policy->features + i];
            levels[i] = channel.discrete ? hde_level_within(level, 0, (int16_t)(hde_output_count(&channel) - 1))
                                         : hde_clamp(level, HDE_FULL_SCALE);
        }
#endif
    }
#if HDE_RESIDUALS
    if (policy->contract) {
        hde_limit(policy, &policy->residual, inputs, x);
        hde_correct_levels(policy, x, levels);
    }
#endif
}

static void hde_decide(const hde_policy *policy, int16_t *work, const float *observation, float *action) {
    int16_t *levels = work + hde_state_elements(policy), *x = levels + policy->actions;
    uint16_t i;
    if (!HDE_RESIDUALS || policy->base.dimensions) {
        hde_scale(policy, &policy->base, work, observation, x);
        hde_run_base(policy, x, levels);
    }
#if HDE_RESIDUALS
    if (policy->contract) {
        hde_scale(policy, &policy->residual, work, observation, x);
        if (!policy->base.dimensions) {
            hde_correct_outside_base(policy, x, levels, observation + policy->observations - policy->actions, action);
            return;
        }
        hde_correct_levels(policy, x, levels);
    }
#endif
    for (i = 0; i < policy->actions; i++) {
        const hde_action_channel channel = hde_read_action(policy, i);
        action[i] = hde_action_from_level(&channel, levels[i]);
    }
}

HDE_API hde_status hde_act(const hde_policy *policy, int16_t *work, const float *observation, float *action) {
    uint16_t i;
    for (i = 0; i < policy->observations; i++) {
        if (!hde_is_finite(observation[i])) return HDE_NOT_FINITE;
    }
#if HDE_FEATURE_KINDS
    if (policy->front_end) hde_observe(policy, work, observation);
#endif
    hde_decide(policy, work, observation, action);
#if HDE_FEATURE_KINDS
    if (policy->front_end) hde_acted(policy, work, action);
#endif
    return HDE_OK;
}
