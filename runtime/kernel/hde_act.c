/* One control step: make the features, run the base, correct it with the residual, and apply the heads. */
#include "hde_block.h"
#include "hde_front_end.h"

/* The features are in `work` if there is a front end, and are else the sensors. */
HDE_HOT void hde_scale_sensed(const hde_policy *policy, const hde_block *block, const int16_t *work,
                              const float *observation, int16_t *x) {
    const uint16_t sensed = hde_sensed_count(policy);
    const int in_work = hde_state_elements(policy) != 0;
    uint16_t i;
#ifdef HDE_AVX2_PATH
    if (block->uses_vectors) {
        hde_scale_avx2(block, sensed, in_work ? (const void *)work : observation, x);
        return;
    }
#endif
    HDE_UNROLL_IF_KNOWN(32)
    for (i = 0; i < sensed; i++) {
        x[i] = hde_scale_input(policy->memory, block, i, in_work ? hde_recall(work, i) : observation[i]);
    }
}

HDE_HOT void hde_scale(const hde_policy *policy, const hde_block *block, const int16_t *work, const float *observation,
                       int16_t *x) {
    hde_scale_sensed(policy, block, work, observation, x);
#if HDE_SET_POINTS
    for (uint8_t i = 0; i < policy->set_points; i++) {
        const uint16_t input = (uint16_t)(hde_sensed_count(policy) + i);
        x[input] = hde_scale_input(policy->memory, block, input, hde_clipped_set_point(policy, observation, i));
    }
#endif
}

HDE_HOT void hde_mixed_levels(const hde_policy *policy, const hde_block *block, const int16_t *x, int16_t *levels) {
    uint32_t sums[HDE_GROUP];
    uint16_t action, choice, output = 0;
    uint8_t row = HDE_GROUP;
    for (action = 0; action < policy->actions; action++) {
        const hde_action_channel channel = hde_read_action(policy, action);
        const uint16_t choices = hde_output_count(&channel);
        int32_t best = 0;
        for (choice = 0; choice < choices; choice++, output++, row++) {
            if (row == HDE_GROUP) {
                hde_read_out(policy->memory, block, x, output, sums);
                row = 0;
            }
            if (channel.discrete) {
                const int32_t sum = hde_biased(policy->memory, block, output, sums[row]);
                if (choice && sum <= best) continue; /* a tie goes to the first */
                best = sum;
                levels[action] = (int16_t)choice;
            } else {
                levels[action] = hde_continuous_level(policy->memory, block, output, sums[row]);
            }
        }
    }
}

/* x holds the scaled features, or else they are taken from `inputs`. */
static void hde_run_base(const hde_policy *policy, const int16_t *inputs, int16_t *x, int16_t *levels) {
    HDE_USE_BLOCK(base, policy, HDE_KNOWN_BASE);
    if (inputs) hde_limit(policy->memory, base_block, base_block->inputs, inputs, x);
    hde_encode(policy->memory, base_block, x);
    if (!HDE_CHOICES || (HDE_FAVOURS_SPEED && base_block->outputs == hde_action_count(policy))) {
        hde_continuous_levels(policy->memory, base_block, x, levels);
    } else {
        hde_mixed_levels(policy, base_block, x, levels);
    }
}

HDE_COPIED float hde_action_from_level(const hde_action_channel *channel, int16_t level) {
    float share, action;
    if (channel->discrete) return (float)((int32_t)channel->low + level);
    if (level == HDE_FULL_SCALE) return channel->high;
    share = hde_times_power((float)((int32_t)level + HDE_FULL_SCALE), 1.0f / 32768);
    action = hde_sum(channel->low, hde_product(hde_difference(channel->high, channel->low), share));
    return hde_is_below(channel->high, action) ? channel->high : action;
}

HDE_COPIED float hde_action_of(const hde_policy *policy, uint16_t index, int16_t level) {
    const hde_action_channel channel = hde_known_action(policy, index);
    return hde_action_from_level(&channel, level);
}

#if HDE_RESIDUALS
static inline int16_t hde_level_within(int32_t level, int16_t low, int16_t high) {
    return (int16_t)(level < low ? low : level > high ? high : level);
}

/* x holds the scaled features. Afterwards it holds the residual's outputs, as levels. */
static void hde_run_residual(const hde_policy *policy, int16_t *x, const int16_t *base_levels) {
    uint16_t i, input = policy->features;
    HDE_USE_BLOCK(residual, policy, HDE_KNOWN_RESIDUAL);
    for (i = 0; i < policy->actions; i++, input++) {
        const float unit = (float)base_levels[i] * (hde_read_action(policy, i).discrete ? 1.0f : 1.0f / HDE_FULL_SCALE);
        x[input] = hde_scale_input(policy->memory, residual_block, input, unit);
    }
    hde_encode(policy->memory, residual_block, x);
    hde_continuous_levels(policy->memory, residual_block, x, x);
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
        const hde_action_channel channel = hde_read_action(policy, i);
        float steps = hde_rounded((action[i] = hde_within(base[i], channel.low, channel.high)) - channel.low);
        if (!channel.discrete) steps = hde_rounded(steps / hde_rounded(channel.high - channel.low)) * 32768;
        levels[i] = (int16_t)((int32_t)hde_rounded(steps + 0.5f) - (channel.discrete ? 0 : HDE_FULL_SCALE));
    }
    hde_run_residual(policy, x, levels);
    for (i = 0; i < policy->actions; i++) {
        const hde_action_channel channel = hde_read_action(policy, i);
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
        hde_run_base(policy, inputs, x, levels);
        inputs += policy->features;
    } else {
#if HDE_RESIDUALS
        uint16_t i;
        for (i = 0; i < policy->actions; i++) {
            const hde_action_channel channel = hde_read_action(policy, i);
            const int16_t level = inputs[policy->features + i];
            levels[i] = channel.discrete ? hde_level_within(level, 0, (int16_t)(hde_output_count(&channel) - 1))
                                         : hde_clamp(level, HDE_FULL_SCALE);
        }
#endif
    }
#if HDE_RESIDUALS
    if (policy->contract) {
        hde_limit(policy->memory, &policy->residual, policy->features, inputs, x);
        hde_correct_levels(policy, x, levels);
    }
#endif
}

static void hde_decide(const hde_policy *policy, int16_t *work, const float *observation, float *action) {
    int16_t *levels = work + hde_state_elements(policy), *x = levels + hde_action_count(policy);
    if (!HDE_RESIDUALS || policy->base.dimensions) {
        HDE_USE_BLOCK(base, policy, HDE_KNOWN_BASE);
        hde_scale(policy, base_block, work, observation, x);
        hde_run_base(policy, NULL, x, levels);
    }
#if HDE_RESIDUALS
    if (policy->contract) {
        HDE_USE_BLOCK(residual, policy, HDE_KNOWN_RESIDUAL);
        hde_scale(policy, residual_block, work, observation, x);
        if (!policy->base.dimensions) {
            hde_correct_outside_base(policy, x, levels, observation + policy->observations - policy->actions, action);
            return;
        }
        hde_correct_levels(policy, x, levels);
    }
#endif
    HDE_FOR_EACH_ACTION(policy, action[index] = hde_action_of(policy, index, levels[index]));
}

static hde_status hde_step_policy(const hde_policy *policy, int16_t *work, const float *observation, float *action,
                                  uint16_t elapsed) {
    (void)elapsed;
    if (!hde_all_finite(observation, hde_observation_count(policy))) return HDE_NOT_FINITE;
#if HDE_FEATURE_KINDS
    if (policy->front_end) hde_observe_after(policy, work, observation, elapsed);
#endif
    hde_decide(policy, work, observation, action);
#if HDE_FEATURE_KINDS
    if (HDE_HAS_KIND(HDE_TARGET) && policy->front_end) hde_take_steps(policy, work, action);
    if (policy->front_end) hde_acted(policy, work, action);
#endif
    return HDE_OK;
}

HDE_API hde_status hde_act_after(const hde_policy *policy, int16_t *work, const float *observation, float *action,
                                 uint16_t elapsed) {
    if (HDE_TAKES_ANY_POLICY && policy->step) return policy->step(policy, work, observation, action, elapsed);
    return hde_step_policy(policy, work, observation, action, elapsed);
}

HDE_API hde_status hde_act(const hde_policy *policy, int16_t *work, const float *observation, float *action) {
    return hde_act_after(policy, work, observation, action, 1);
}
