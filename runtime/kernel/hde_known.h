/* What a step needs to know of its policy: read from the file, or constant in a build for one policy.
 *
 * With constants the compiler leaves out each operation that changes nothing, such as an offset of zero. On a chip with
 * no floating-point unit, those and the reading of the file are a large part of a small policy's time. */
#ifndef HDE_KNOWN_H
#define HDE_KNOWN_H

#include "hde_bytes.h"

#ifdef HDE_KNOWN_ACTIONS
#define hde_action_count(policy) ((void)(policy), HDE_KNOWN_ACTIONS)
#else
#define hde_action_count(policy) ((policy)->actions)
#endif

/* hde_sensed_count is of the features before the set-points: the front end's frames, or else the sensors.
 * hde_state_elements is of the front end's state, at the start of `work`. */
#ifdef HDE_KNOWN_SENSED
#define hde_observation_count(policy) ((void)(policy), HDE_KNOWN_OBSERVATIONS)
#define hde_sensed_count(policy) ((void)(policy), HDE_KNOWN_SENSED)
#define hde_state_elements(policy) ((void)(policy), 2u * HDE_KNOWN_STATE_SIZE)
#else
#define hde_observation_count(policy) ((policy)->observations)
#define hde_sensed_count(policy) ((uint16_t)((policy)->features - hde_set_point_count(policy)))
#if HDE_FEATURE_KINDS
#define hde_state_elements(policy) (2u * (policy)->state_size)
#else
#define hde_state_elements(policy) 0u
#endif
#endif

/* With the blocks' addresses in a constant array, the compiler reads their sizes and scales, and unrolls to fit. */
#ifdef HDE_IS_SPECIALISED
#define HDE_USE_BLOCK(name, policy, known)           \
    hde_block laid_out;                              \
    const hde_block *const name##_block = &laid_out; \
    hde_lay_out(HDE_IN_FLASH, known, &laid_out)
#else
#define HDE_USE_BLOCK(name, policy, known) const hde_block *const name##_block = &(policy)->name
#endif

/* HDE_FOR_EACH_ACTION runs a statement with each `index`. Only there, or in HDE_FOR_EACH_FEATURE, is it a constant. */
#ifdef HDE_UNROLLS
#define HDE_CHANNEL_CASE(unused, at, low_bits, high_bits, is_discrete) \
    case at:                                                           \
        channel.low = hde_from_bits(low_bits);                         \
        channel.high = hde_from_bits(high_bits);                       \
        channel.discrete = is_discrete;                                \
        break;

/* It leaves out the safe action. */
HDE_ALWAYS_INLINE hde_action_channel hde_known_action(const hde_policy *policy, uint16_t index) {
    hde_action_channel channel;
    channel.safe_value = 0;
    channel.safe_mode = HDE_SAFE_UNDECLARED;
    (void)policy;
    switch (index) {
    default:
        HDE_KNOWN_CHANNELS(HDE_CHANNEL_CASE, 0)
    }
    return channel;
}

#define HDE_WITH_INDEX(statement, at, ...) \
    {                                      \
        const uint16_t index = at;         \
        statement;                         \
    }
#define HDE_FOR_EACH_ACTION(policy, statement) HDE_KNOWN_CHANNELS(HDE_WITH_INDEX, statement)
#else
#define hde_known_action hde_read_action
#define HDE_FOR_EACH_ACTION(policy, statement) \
    for (uint16_t index = 0; index < hde_action_count(policy); index++) statement
#endif

#endif
