/* Little-endian reads from a policy's bytes, at any alignment, in RAM or in AVR flash. */
#ifndef HDE_BYTES_H
#define HDE_BYTES_H

#include "hde_float.h"

/* The kernel needs arithmetic shifts, two's complement and 32-bit floats, which C99 leaves to the compiler. */
typedef char hde_platform_check[((-5 >> 1) == -3 && (int16_t)0xFFFFu == -1 && sizeof(float) == 4) ? 1 : -1];

/* A build that defines HDE_ONLY_POLICY as a policy's checksum runs that file alone, from flash, and refuses any other.
 * The exporter has checked that file's content, so the code for those checks is left out. */
#ifdef HDE_ONLY_POLICY
#define HDE_TAKES_ANY_POLICY 0
#else
#define HDE_TAKES_ANY_POLICY 1
#endif

#define HDE_INTERFACE_HEADER_BYTES 8
#define HDE_ACTION_RECORD_BYTES 14
#define HDE_BLOCK_HEADER_BYTES 12
#define HDE_CONTRACT_RECORD_BYTES 6
#define HDE_SET_POINT_HEADER_BYTES 2
#define HDE_SET_POINT_RECORD_BYTES 17

#define hde_is_in_flash(memory) (!HDE_TAKES_ANY_POLICY || (memory) == HDE_IN_FLASH)

#if defined(__AVR__) && !HDE_TAKES_ANY_POLICY
#define hde_u8(memory, at) ((void)(memory), pgm_read_byte(at))
#define hde_u16(memory, at) ((void)(memory), pgm_read_word(at))
#define hde_u32(memory, at) ((void)(memory), pgm_read_dword(at))
#else
HDE_SMALL uint8_t hde_u8(uint8_t memory, const uint8_t *at) {
#ifdef __AVR__
    if (memory == HDE_IN_FLASH) return pgm_read_byte(at);
#endif
    (void)memory;
    return *at;
}

HDE_SMALL uint16_t hde_u16(uint8_t memory, const uint8_t *at) {
    return (uint16_t)(hde_u8(memory, at) | (uint16_t)hde_u8(memory, at + 1) << 8);
}

HDE_SMALL uint32_t hde_u32(uint8_t memory, const uint8_t *at) {
    return hde_u16(memory, at) | (uint32_t)hde_u16(memory, at + 2) << 16;
}
#endif

HDE_SMALL float hde_f32(uint8_t memory, const uint8_t *at) { return hde_from_bits(hde_u32(memory, at)); }

static inline hde_action_channel hde_read_action(const hde_policy *policy, uint16_t index) {
    const uint8_t *record = policy->interface + HDE_INTERFACE_HEADER_BYTES + (size_t)index * HDE_ACTION_RECORD_BYTES;
    hde_action_channel channel;
    channel.low = hde_f32(policy->memory, record);
    channel.high = hde_f32(policy->memory, record + 4);
    channel.safe_value = hde_f32(policy->memory, record + 8);
    channel.safe_mode = hde_u8(policy->memory, record + 12);
    channel.discrete = hde_u8(policy->memory, record + 13);
    return channel;
}

#if HDE_SET_POINTS
#define hde_set_point_count(policy) ((policy)->set_points)

static inline float hde_clipped_set_point(const hde_policy *policy, const float *observation, uint8_t index) {
    const uint8_t *record = policy->set_point_records + (size_t)index * HDE_SET_POINT_RECORD_BYTES;
    const float value = observation[policy->sensors + index];
    return hde_within(value, hde_f32(policy->memory, record), hde_f32(policy->memory, record + 4));
}
#else
#define hde_set_point_count(policy) 0
#endif

#define hde_layers(block) (HDE_MLPS ? (block)->layers : 0)
#define hde_offsets(block) ((block)->shift + (block)->outputs)
#define hde_layer_shifts(block) (hde_offsets(block) + (size_t)2 * (block)->layers * (block)->dimensions)

/* The readout's inputs: a cosine and a sine for each dimension, or an MLP's last layer. */
#define hde_readout_width(block) ((uint16_t)(hde_layers(block) ? (block)->dimensions : 2 * (block)->dimensions))

/* Finds a block's arrays from its header. Its sizes must have been checked. */
HDE_SMALL void hde_lay_out(uint8_t memory, const uint8_t *header, hde_block *block) {
    block->inputs = hde_u16(memory, header);
    block->dimensions = hde_u16(memory, header + 2);
    block->outputs = hde_u16(memory, header + 4);
    block->weight_bytes = hde_u8(memory, header + 6);
    block->phase_shift = hde_u8(memory, header + 7);
    block->squash = hde_u8(memory, header + 8);
    block->layers = hde_u8(memory, header + 9);
    block->uses_vectors = 0;
    block->phi = header + HDE_BLOCK_HEADER_BYTES;
    block->readout = block->phi + (size_t)block->dimensions * block->inputs * block->weight_bytes;
    if (hde_layers(block)) {
        block->readout += (size_t)(block->layers - 1) * block->dimensions * block->dimensions * block->weight_bytes;
    }
    block->center = block->readout + (size_t)hde_readout_width(block) * block->outputs * block->weight_bytes;
    block->inv_scale = block->center + 4 * block->inputs;
    block->limit = block->inv_scale + 4 * block->inputs;
    block->bias = block->limit + 2 * block->inputs;
    block->multiplier = block->bias + 4 * block->outputs;
    block->shift = block->multiplier + 2 * block->outputs;
}

#if HDE_RESIDUALS
/* One channel of the contract, in levels. */
typedef struct {
    uint16_t scale;
    int16_t low, high;
} hde_terms;

static inline hde_terms hde_read_terms(const hde_policy *policy, uint16_t index) {
    const uint8_t *record = policy->contract + (size_t)index * HDE_CONTRACT_RECORD_BYTES;
    hde_terms terms;
    terms.scale = hde_u16(policy->memory, record);
    terms.low = (int16_t)hde_u16(policy->memory, record + 2);
    terms.high = (int16_t)hde_u16(policy->memory, record + 4);
    return terms;
}
#endif

/* A discrete channel has one readout output for each choice, a continuous channel has one. */
static inline uint16_t hde_output_count(const hde_action_channel *channel) {
    return channel->discrete ? (uint16_t)((int32_t)channel->high - (int32_t)channel->low + 1) : 1;
}

#endif
