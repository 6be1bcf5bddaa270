/* Checks a policy file and finds its arrays. Nothing in the file is trusted. */
#include "hde_block.h"
#include "hde_trips.h"

#define HDE_TAG(a, b, c, d) ((uint32_t)(a) | (uint32_t)(b) << 8 | (uint32_t)(c) << 16 | (uint32_t)(d) << 24)
#define HDE_FILE_HEADER_BYTES 12
#define HDE_WAVE_PEAK 4100 /* no interpolated sine or cosine is larger */
#define HDE_OFFSET_ROOM 32768UL /* that a layer's sum leaves for its offset */
#define HDE_WORK_PADDING 16 /* vector paths read this far past their last input */

/* False at compile time in a build for one known file. */
#define HDE_FAULT(condition) (HDE_TAKES_ANY_POLICY && (condition))

enum {
    HDE_INTERFACE_SECTION,
    HDE_RANGE_SECTION,
    HDE_BASE_SECTION,
    HDE_TEST_SECTION,
#if HDE_FEATURE_KINDS
    HDE_FRONT_END_SECTION,
    HDE_REST_SECTION,
#endif
#if HDE_RESIDUALS
    HDE_RESIDUAL_SECTION,
    HDE_CONTRACT_SECTION,
#endif
#if HDE_TRIPS
    HDE_TRIP_SECTION,
#endif
#if HDE_SET_POINTS
    HDE_SET_POINT_SECTION,
#endif
    HDE_SECTION_COUNT
};

typedef struct {
    const uint8_t *payload;
    uint32_t size;
} hde_section;

HDE_API hde_action_channel hde_action_at(const hde_policy *policy, uint16_t index) {
    return hde_read_action(policy, index);
}

/* Small enough that no difference of two such numbers overflows. False for NaN. */
static int hde_is_moderate(float value) { return (hde_bits(value) & 0x7FFFFFFFUL) < 0x7E000000UL; }

static int hde_is_small_whole(float value) {
    return (hde_bits(value) & 0x7FFFFFFFUL) < 0x4B800000UL /* 2^24 */ && (float)(int32_t)value == value;
}

static hde_status hde_check_envelope(hde_policy *policy) {
    const uint8_t *file = policy->file, memory = policy->memory;
    uint32_t crc = 0;
    size_t at;
    if (policy->size < HDE_FILE_HEADER_BYTES + 4) return HDE_WRONG_SIZE;
    if (HDE_FAULT(hde_u32(memory, file) != HDE_TAG('H', 'D', 'E', 0x1A))) return HDE_NOT_A_POLICY;
    if (HDE_FAULT(hde_u32(memory, file + 4) > HDE_FORMAT_VERSION)) return HDE_NEWER_VERSION;
    if (HDE_FAULT(hde_u32(memory, file + 8) != policy->size || policy->size > HDE_MAX_FILE_BYTES))
        return HDE_WRONG_SIZE;
    for (at = 0; at < (size_t)policy->size - 4; at++) crc = hde_crc32(crc, hde_u8(memory, file + at));
    if (crc != hde_u32(memory, file + at)) return HDE_BAD_CHECKSUM;
    policy->checksum = crc;
#ifdef HDE_ONLY_POLICY
    if (crc != HDE_ONLY_POLICY) return HDE_UNSUPPORTED;
#endif
    return HDE_FAULT(hde_u32(memory, file + 4) == 0 || policy->size % 4) ? HDE_MALFORMED : HDE_OK;
}

static int hde_section_slot(uint32_t tag) {
    if (tag == HDE_TAG('I', 'F', 'C', 'E')) return HDE_INTERFACE_SECTION;
    if (tag == HDE_TAG('R', 'N', 'G', 'E')) return HDE_RANGE_SECTION;
    if (tag == HDE_TAG('B', 'A', 'S', 'E')) return HDE_BASE_SECTION;
    if (HDE_MLPS && tag == HDE_TAG('R', 'E', 'L', 'U')) return HDE_BASE_SECTION;
    if (tag == HDE_TAG('T', 'E', 'S', 'T')) return HDE_TEST_SECTION;
#if HDE_FEATURE_KINDS
    if (tag == HDE_TAG('F', 'R', 'N', 'T')) return HDE_FRONT_END_SECTION;
    if (tag == HDE_TAG('R', 'E', 'S', 'T')) return HDE_REST_SECTION;
#endif
#if HDE_RESIDUALS
    if (tag == HDE_TAG('R', 'E', 'S', 'I')) return HDE_RESIDUAL_SECTION;
    if (tag == HDE_TAG('C', 'N', 'T', 'R')) return HDE_CONTRACT_SECTION;
#endif
#if HDE_TRIPS
    if (tag == HDE_TAG('T', 'R', 'I', 'P')) return HDE_TRIP_SECTION;
#endif
#if HDE_SET_POINTS
    if (tag == HDE_TAG('S', 'E', 'T', 'P')) return HDE_SET_POINT_SECTION;
#endif
    return -1;
}

static hde_status hde_find_sections(const hde_policy *policy, hde_section *sections) {
    const uint8_t *at = policy->file + HDE_FILE_HEADER_BYTES, *end = policy->file + policy->size - 4;
    int slot;
    for (slot = 0; slot < HDE_SECTION_COUNT; slot++) {
        sections[slot].payload = NULL;
        sections[slot].size = 0;
    }
    while (at < end) {
        uint32_t tag, size;
        if (HDE_FAULT(end - at < 8)) return HDE_MALFORMED;
        tag = hde_u32(policy->memory, at);
        size = hde_u32(policy->memory, at + 4);
        at += 8;
        if (HDE_FAULT(size > (size_t)(end - at))) return HDE_MALFORMED;
        slot = hde_section_slot(tag);
        if (slot >= 0) {
            if (HDE_FAULT(sections[slot].payload)) return HDE_MALFORMED;
            sections[slot].payload = at;
            sections[slot].size = size;
        } else if (HDE_FAULT(!(tag & 0x20))) { /* only a tag that starts in lower case may be skipped */
            return HDE_UNSUPPORTED;
        }
        at += (size + 3) / 4 * 4;
    }
    return HDE_OK;
}

static int hde_action_is_valid(const hde_action_channel *channel) {
    if (!hde_is_moderate(channel->low) || !hde_is_moderate(channel->high) || !(channel->low < channel->high)) return 0;
    if (channel->safe_mode > HDE_SAFE_OFF || channel->discrete > 1 || !hde_is_finite(channel->safe_value)) return 0;
    if (channel->safe_mode == HDE_SAFE_VALUE &&
        (channel->safe_value < channel->low || channel->high < channel->safe_value)) {
        return 0;
    }
    return !channel->discrete || (hde_is_small_whole(channel->low) && hde_is_small_whole(channel->high) &&
                                  (int32_t)channel->high - (int32_t)channel->low < HDE_MAX_CHOICES);
}

/* Returns 0 if the section is malformed. If it was checked, returns the readout outputs that the actions need. */
static uint32_t hde_read_interface(hde_policy *policy, const hde_section *section) {
    uint32_t outputs = 0;
    uint16_t i;
    if (HDE_FAULT(section->size < HDE_INTERFACE_HEADER_BYTES)) return 0;
    policy->interface = section->payload;
    policy->interface_size = section->size;
    policy->observations = hde_u16(policy->memory, section->payload);
    policy->actions = hde_u16(policy->memory, section->payload + 2);
    policy->period_us = hde_u32(policy->memory, section->payload + 4);
    if (!HDE_TAKES_ANY_POLICY) return 1;
    if (!policy->observations || policy->observations > HDE_MAX_OBSERVATIONS || policy->actions > HDE_MAX_ACTIONS) {
        return 0;
    }
    if (section->size - HDE_INTERFACE_HEADER_BYTES < (size_t)policy->actions * HDE_ACTION_RECORD_BYTES) return 0;
    for (i = 0; i < policy->actions; i++) {
        hde_action_channel channel = hde_action_at(policy, i);
        if (!hde_action_is_valid(&channel)) return 0;
        outputs += hde_output_count(&channel);
    }
    return outputs;
}

/* False for NaN. */
static inline int hde_is_setting(float value) { return (hde_bits(value) & 0x7FFFFFFFUL) <= HDE_LARGEST_BITS; }

/* Whether a feature or a trip may read the observation: any but a set-point. */
static inline int hde_is_readable(const hde_policy *policy, uint16_t channel) {
    return channel < policy->sensors ||
           (channel >= policy->sensors + policy->set_points && channel < policy->observations);
}

#if HDE_SET_POINTS
HDE_API hde_set_point hde_set_point_at(const hde_policy *policy, uint8_t index) {
    const uint8_t *record = policy->set_point_records + (size_t)index * HDE_SET_POINT_RECORD_BYTES;
    hde_set_point set_point;
    set_point.low = hde_f32(policy->memory, record);
    set_point.high = hde_f32(policy->memory, record + 4);
    set_point.rest = hde_f32(policy->memory, record + 8);
    set_point.rate = hde_f32(policy->memory, record + 12);
    set_point.holds = hde_u8(policy->memory, record + 16);
    return set_point;
}

static int hde_set_points_are_valid(const hde_policy *policy) {
    uint8_t i;
    for (i = 0; i < policy->set_points; i++) {
        const hde_set_point each = hde_set_point_at(policy, i);
        if (!hde_is_setting(each.low) || !hde_is_setting(each.high) || !(each.low < each.high)) return 0;
        if (!hde_is_setting(each.rest) || each.rest < each.low || each.high < each.rest) return 0;
        if (!hde_is_setting(each.rate) || each.rate < 0 || (each.rate > 0 && !policy->period_us)) return 0;
        if (each.holds > 1) return 0;
    }
    return 1;
}

/* Adds them to the observations. */
static hde_status hde_read_set_points(hde_policy *policy, const hde_section *section) {
    uint16_t count;
    if (!section->payload) return HDE_OK;
    if (HDE_FAULT(section->size < HDE_SET_POINT_HEADER_BYTES)) return HDE_MALFORMED;
    count = hde_u16(policy->memory, section->payload);
    if (HDE_FAULT(!count || count > HDE_MAX_SET_POINTS || policy->observations + count > HDE_MAX_OBSERVATIONS ||
                  section->size - HDE_SET_POINT_HEADER_BYTES < (uint32_t)count * HDE_SET_POINT_RECORD_BYTES)) {
        return HDE_MALFORMED;
    }
    policy->set_point_records = section->payload + HDE_SET_POINT_HEADER_BYTES;
    policy->set_points = (uint8_t)count;
    policy->observations = (uint16_t)(policy->observations + count);
    return HDE_FAULT(!hde_set_points_are_valid(policy)) ? HDE_MALFORMED : HDE_OK;
}
#endif

static int hde_all_moderate(uint8_t memory, const uint8_t *floats, size_t count) {
    for (; count; count--, floats += 4) {
        if (!hde_is_moderate(hde_f32(memory, floats))) return 0;
    }
    return 1;
}

/* A whole number that is not below the weight's magnitude, or is too large for any readout. */
static uint32_t hde_weight_bound(uint8_t memory, const uint8_t *weight, uint8_t weight_bytes) {
    int32_t value;
#if HDE_FLOAT_WEIGHTS
    if (weight_bytes == 4) {
        hde_float_bits magnitude;
        magnitude.bits = hde_u32(memory, weight) & 0x7FFFFFFFUL;
        return (magnitude.value < 1048576.0f ? (uint32_t)magnitude.value : 1048576UL) + 1;
    }
#endif
    value = weight_bytes == 1 ? (int8_t)hde_u8(memory, weight) : (int16_t)hde_u16(memory, weight);
    return (uint32_t)(value < 0 ? -value : value);
}

/* A sum that wraps would reverse a motor, so its worst case must fit in 31 bits, with `bias` to spare. */
static int hde_row_can_wrap(uint8_t memory, const uint8_t *weight, uint8_t weight_bytes, uint16_t count, uint32_t bias) {
    uint32_t total = 0;
    for (; count; count--, weight += weight_bytes) {
        total += hde_weight_bound(memory, weight, weight_bytes);
        if (total > 0x7FFFFFFFUL / HDE_WAVE_PEAK) return 1;
    }
    return bias >> 31 || total * HDE_WAVE_PEAK > 0x7FFFFFFFUL - bias;
}

static int hde_block_can_wrap(uint8_t memory, const hde_block *block) {
    const uint8_t *row = block->phi;
    uint16_t i, count;
    for (i = 0; i < hde_layers(block) * block->dimensions; i++, row += (size_t)count * block->weight_bytes) {
        count = i < block->dimensions ? block->inputs : block->dimensions;
        if (hde_row_can_wrap(memory, row, block->weight_bytes, count, HDE_OFFSET_ROOM)) return 1;
    }
    count = hde_readout_width(block);
    for (i = 0, row = block->readout; i < block->outputs; i++, row += (size_t)count * block->weight_bytes) {
        const uint32_t bias = hde_u32(memory, block->bias + 4 * i);
        if (hde_row_can_wrap(memory, row, block->weight_bytes, count, bias >> 31 ? 0 - bias : bias)) return 1;
    }
    return 0;
}

static int hde_scales_are_valid(uint8_t memory, const hde_block *block) {
    uint16_t i;
    if (!hde_all_moderate(memory, block->center, 2 * (size_t)block->inputs)) return 0; /* and inv_scale */
    for (i = 0; i < block->inputs; i++) {
        if ((int32_t)hde_u32(memory, block->inv_scale + 4 * i) <= 0) return 0;
        if ((int16_t)hde_u16(memory, block->limit + 2 * i) <= 0) return 0;
        if (hde_layers(block) && hde_u16(memory, block->limit + 2 * i) > HDE_MAX_ACTIVATION) return 0;
    }
    for (i = 0; i < hde_layers(block); i++) {
        if (hde_u8(memory, hde_layer_shifts(block) + i) > 31) return 0;
    }
    for (i = 0; i < block->outputs; i++) {
        if ((int16_t)hde_u16(memory, block->multiplier + 2 * i) <= 0 || hde_u8(memory, block->shift + i) > 31) return 0;
    }
    return 1;
}

static hde_status hde_check_block_sizes(uint8_t memory, const hde_section *section) {
    const uint8_t *header = section->payload;
    uint32_t inputs, dimensions, outputs, weight_bytes, layers, weights, scales;
    if (section->size < HDE_BLOCK_HEADER_BYTES) return HDE_MALFORMED;
    inputs = hde_u16(memory, header);
    dimensions = hde_u16(memory, header + 2);
    outputs = hde_u16(memory, header + 4);
    weight_bytes = hde_u8(memory, header + 6);
    if (weight_bytes != 1 && weight_bytes != 2 && !(HDE_FLOAT_WEIGHTS && weight_bytes == 4)) return HDE_UNSUPPORTED;
    if (inputs > HDE_MAX_OBSERVATIONS || !dimensions || dimensions > HDE_MAX_DIMENSIONS || outputs > HDE_MAX_OUTPUTS ||
        hde_u8(memory, header + 7) > 16 || hde_u8(memory, header + 8) > 1) {
        return HDE_MALFORMED;
    }
    layers = hde_u8(memory, header + 9);
    weights = dimensions * (inputs + 2 * outputs);
    scales = 10 * inputs + 7 * outputs;
    if (HDE_MLPS && hde_u32(memory, header - 8) == HDE_TAG('R', 'E', 'L', 'U')) {
        if (!layers || layers > HDE_MAX_LAYERS || weight_bytes == 4 || hde_u8(memory, header + 7)) return HDE_MALFORMED;
        weights = dimensions * (inputs + (layers - 1) * dimensions + outputs);
        scales += layers * (2 * dimensions + 1);
    } else if (layers) {
        return HDE_MALFORMED;
    }
    return section->size - HDE_BLOCK_HEADER_BYTES == weights * weight_bytes + scales ? HDE_OK : HDE_MALFORMED;
}

static hde_status hde_read_block(const hde_policy *policy, const hde_section *section, hde_block *block) {
    const uint8_t memory = policy->memory;
    const hde_status status = HDE_TAKES_ANY_POLICY ? hde_check_block_sizes(memory, section) : HDE_OK;
    if (status != HDE_OK) return status;
    hde_lay_out(memory, section->payload, block);
#ifdef HDE_VECTOR_PATH
    /* They read whole vectors, and so up to 31 bytes past the weights and 14 past the limits. */
    block->uses_vectors =
        hde_has_vectors() && block->weight_bytes != 4 && policy->file + policy->size - block->shift >= 16;
#endif
    if (!HDE_TAKES_ANY_POLICY) return HDE_OK;
    if (!hde_scales_are_valid(memory, block)) return HDE_MALFORMED;
#if HDE_FLOAT_WEIGHTS
    if (block->weight_bytes == 4) {
        const uint8_t *weight;
        for (weight = block->phi; weight < block->center; weight += 4) {
            if ((hde_u32(memory, weight) & 0x7FFFFFFFUL) >= 0x4B800000UL /* 2^24 */) return HDE_MALFORMED;
        }
    }
#endif
    return hde_block_can_wrap(memory, block) ? HDE_READOUT_CAN_WRAP : HDE_OK;
}

#if HDE_FEATURE_KINDS
static int hde_is_turn(float value) { return (int32_t)hde_bits(value) >= 0x35800000L /* 2^-20 */; }

static int hde_is_zero(float value) { return !(hde_bits(value) & 0x7FFFFFFFUL); }

static int hde_is_share(float value) { return hde_is_zero(value) || hde_bits(value) < 0x3F800000UL /* 1 */; }

static int hde_all_readable(const hde_policy *policy, const hde_feature *feature) {
    return hde_is_readable(policy, feature->channels[0]) && hde_is_readable(policy, feature->channels[1]) &&
           hde_is_readable(policy, feature->channels[2]);
}

static int hde_target_is_valid(const hde_policy *policy, const hde_feature *feature) {
    const uint16_t action = feature->channels[0], start = feature->channels[1];
    if (policy->sensors + policy->set_points != policy->observations) return 0; /* the base is outside the file */
    if (action >= policy->actions || hde_action_at(policy, action).discrete) return 0;
    return hde_is_turn(feature->settings[0]) && (start == HDE_NO_CHANNEL || start < policy->sensors);
}

static int hde_feature_is_valid(const hde_policy *policy, const hde_feature *feature) {
    static const uint8_t used_settings[HDE_FEATURE_KIND_COUNT] = {2, 3, 3, 2, 0, 2, 1, 1};
    const float *settings = feature->settings;
    uint8_t i;
    for (i = 0; i < used_settings[feature->kind]; i++) {
        if (!hde_is_setting(settings[i])) return 0;
    }
    if (feature->kind == HDE_LAST_ACTION) return feature->channels[0] < policy->actions;
    if (feature->kind == HDE_TARGET) return hde_target_is_valid(policy, feature);
    if (feature->kind == HDE_CLOCK) return policy->period_us && hde_is_turn(settings[0]);
    if (!hde_is_readable(policy, feature->channels[0])) return 0;
    switch (feature->kind) {
    case HDE_ANGLE:
        return hde_is_turn(settings[0]) && (hde_bits(settings[2]) & 0x7FFFFFFFUL) == 0x3F800000UL /* 1 */;
    case HDE_VELOCITY:
        return policy->period_us && (hde_is_zero(settings[1]) || hde_is_turn(settings[1])) && hde_is_share(settings[2]);
    case HDE_TILT:
    case HDE_GRAVITY:
        return policy->period_us && hde_is_share(settings[1]) && hde_all_readable(policy, feature);
    default:
        return 1;
    }
}

/* A gravity has its second record, and no earlier target is of the same action. */
static int hde_fits_other_records(const hde_policy *policy, const hde_feature *feature, uint16_t index) {
    hde_feature other;
    if (feature->kind == HDE_GRAVITY) {
        if (index + 1 == hde_feature_records(policy)) return 0;
        hde_read_feature(policy, (uint16_t)(index + 1), &other);
        return other.kind == HDE_GRAVITY && hde_all_readable(policy, &other);
    }
    while (feature->kind == HDE_TARGET && index) {
        hde_read_feature(policy, --index, &other);
        if (other.kind == HDE_TARGET && other.channels[0] == feature->channels[0]) return 0;
    }
    return 1;
}

/* A channel that is no position servo has NaN. */
static int hde_rests_are_valid(const hde_policy *policy, const hde_section *section) {
    uint16_t i;
    if (section->size != 4u * policy->actions) return 0;
    for (i = 0; i < policy->actions; i++) {
        const hde_action_channel channel = hde_action_at(policy, i);
        const float rest = hde_f32(policy->memory, section->payload + 4 * i);
        if ((hde_bits(rest) & 0x7FFFFFFFUL) > 0x7F800000UL) continue;
        if (channel.discrete || rest < channel.low || channel.high < rest) return 0;
    }
    return 1;
}

static hde_status hde_read_front_end(hde_policy *policy, const hde_section *section) {
    uint16_t count, history, i, frame = 0, kept = 0;
    hde_feature feature;
    policy->front_end = section->payload;
    policy->state_size = 0;
    policy->measures_time = 0;
    policy->sample_rate = 0;
    if (!section->payload) return HDE_OK;
    if (HDE_FAULT(section->size < HDE_FRONT_END_HEADER_BYTES)) return HDE_MALFORMED;
    count = hde_feature_records(policy);
    history = hde_history(policy);
    if (HDE_FAULT(!count || count > HDE_MAX_OBSERVATIONS || !history || history > HDE_MAX_HISTORY ||
                  section->size != HDE_FRONT_END_HEADER_BYTES + (uint32_t)count * HDE_FEATURE_RECORD_BYTES)) {
        return HDE_MALFORMED;
    }
    if (HDE_FAULT(!HDE_HISTORY && history > 1)) return HDE_UNSUPPORTED;
    for (i = 0; i < count; i = (uint16_t)(i + hde_feature_length(feature.kind))) {
        hde_read_feature(policy, i, &feature);
        if (HDE_FAULT(feature.kind >= HDE_FEATURE_KIND_COUNT || !HDE_HAS_KIND(feature.kind))) return HDE_UNSUPPORTED;
        if (HDE_FAULT(!hde_feature_is_valid(policy, &feature))) return HDE_MALFORMED;
        if (HDE_FAULT(!hde_fits_other_records(policy, &feature, i))) return HDE_MALFORMED;
        if (feature.kind == HDE_VELOCITY || feature.kind == HDE_TILT || HDE_IS_KIND(feature.kind, HDE_GRAVITY) ||
            HDE_IS_KIND(feature.kind, HDE_CLOCK)) {
            policy->measures_time = 1;
            policy->sample_rate = hde_sample_rate(policy->period_us);
        }
        frame = (uint16_t)(frame + hde_feature_width(feature.kind));
        kept = (uint16_t)(kept + hde_feature_memory(feature.kind));
    }
    if (HDE_FAULT((uint32_t)frame * history + policy->set_points > HDE_MAX_OBSERVATIONS)) return HDE_MALFORMED;
    policy->features = (uint16_t)(frame * history + hde_set_point_count(policy));
    policy->state_size = (uint16_t)(frame * history + 1 + kept);
    return HDE_OK;
}
#endif

#if HDE_RESIDUALS
static int hde_contract_is_valid(const hde_policy *policy, const hde_section *section) {
    uint16_t i, corrected = 0;
    if (section->size != (uint32_t)policy->actions * HDE_CONTRACT_RECORD_BYTES) return 0;
    for (i = 0; i < policy->actions; i++) {
        const hde_terms terms = hde_read_terms(policy, i);
        if (terms.scale > 2u * HDE_FULL_SCALE || (terms.scale && hde_action_at(policy, i).discrete)) return 0;
        if (terms.low < -HDE_FULL_SCALE || terms.low >= terms.high || terms.high > HDE_FULL_SCALE) return 0;
        if (terms.scale) corrected++;
    }
    return corrected && corrected == policy->residual.outputs;
}

static hde_status hde_read_residual(hde_policy *policy, const hde_section *block, const hde_section *contract) {
    hde_status status;
    policy->contract = contract->payload;
    if (!block->payload && !contract->payload) return HDE_OK;
    if ((status = hde_read_block(policy, block, &policy->residual)) != HDE_OK) return status;
    return HDE_FAULT(!policy->residual.squash || policy->residual.inputs != policy->features + policy->actions ||
                     !hde_contract_is_valid(policy, contract))
               ? HDE_MALFORMED
               : HDE_OK;
}
#endif

#if HDE_TRIPS
static hde_status hde_check_trip(const hde_policy *policy, const hde_trip_rule *trip) {
    const hde_feature *watched = &trip->watched;
    if (!hde_is_finite(trip->low) || !hde_is_finite(trip->high) || trip->high < trip->low) return HDE_MALFORMED;
    if (watched->kind == HDE_STUCK_MOTOR || watched->kind == HDE_STUCK_SERVO) {
        if (!hde_is_readable(policy, watched->channels[0]) || watched->channels[1] >= policy->actions) {
            return HDE_MALFORMED;
        }
        if (!hde_is_finite(watched->settings[0]) || watched->settings[0] < 0) return HDE_MALFORMED;
        return trip->periods && trip->periods <= UINT32_MAX - UINT16_MAX ? HDE_OK : HDE_MALFORMED;
    }
#if HDE_FEATURE_KINDS
    if (watched->kind == HDE_READING || watched->kind == HDE_VELOCITY || watched->kind == HDE_TILT) {
        if (!HDE_HAS_KIND(watched->kind) || !(HDE_WATCHED_KINDS >> watched->kind & 1)) return HDE_UNSUPPORTED;
        return hde_feature_is_valid(policy, watched) ? HDE_OK : HDE_MALFORMED;
    }
#endif
    return HDE_UNSUPPORTED;
}

static hde_status hde_read_trips(hde_policy *policy, const hde_section *section) {
    hde_trips *trips = &policy->trips;
    hde_status status = HDE_OK;
    uint16_t i;
    if (HDE_FAULT(section->payload && !section->size)) return HDE_MALFORMED;
    if (HDE_FAULT(section->size % HDE_TRIP_RECORD_BYTES || section->size / HDE_TRIP_RECORD_BYTES > HDE_MAX_TRIPS)) {
        return HDE_MALFORMED;
    }
    trips->records = section->payload;
    trips->period_us = policy->period_us;
    trips->count = (uint16_t)(section->size / HDE_TRIP_RECORD_BYTES);
    trips->memory = policy->memory;
    for (i = 0; HDE_TAKES_ANY_POLICY && i < trips->count && status == HDE_OK; i++) {
        hde_trip_rule trip;
        hde_read_trip(trips, i, &trip);
        status = hde_check_trip(policy, &trip);
    }
    return status;
}
#endif

static uint16_t hde_scratch_size(const hde_block *block) { return (uint16_t)(block->inputs + 2 * block->dimensions); }

/* Reads the set-points, front end, base and residual, as far as the file has them, and sizes the work area. */
static hde_status hde_read_stages(hde_policy *policy, const hde_section *sections, uint32_t outputs) {
    hde_status status;
    uint16_t scratch = 0;
    int has_base = 1;
    policy->sensors = policy->observations;
    policy->set_points = 0;
#if HDE_RESIDUALS
    if (!sections[HDE_BASE_SECTION].payload && sections[HDE_RESIDUAL_SECTION].payload) {
        if (HDE_FAULT(policy->observations <= policy->actions)) return HDE_MALFORMED;
        policy->sensors = (uint16_t)(policy->observations - policy->actions);
        policy->base.dimensions = 0;
        has_base = 0;
    }
#endif
#if HDE_SET_POINTS
    if ((status = hde_read_set_points(policy, &sections[HDE_SET_POINT_SECTION])) != HDE_OK) return status;
#endif
    policy->features = (uint16_t)(policy->sensors + hde_set_point_count(policy));
#if HDE_FEATURE_KINDS
    policy->rests = sections[HDE_REST_SECTION].payload;
    if (HDE_FAULT(policy->rests && !hde_rests_are_valid(policy, &sections[HDE_REST_SECTION]))) return HDE_MALFORMED;
    if ((status = hde_read_front_end(policy, &sections[HDE_FRONT_END_SECTION])) != HDE_OK) return status;
#endif
    if (HDE_FAULT(!HDE_CHOICES && outputs != policy->actions)) return HDE_UNSUPPORTED;
    if (has_base) {
        status = hde_read_block(policy, &sections[HDE_BASE_SECTION], &policy->base);
        if (status != HDE_OK) return status;
        if (HDE_FAULT(policy->base.inputs != policy->features || policy->base.outputs != outputs)) return HDE_MALFORMED;
        scratch = hde_scratch_size(&policy->base);
    }
#if HDE_RESIDUALS
    status = hde_read_residual(policy, &sections[HDE_RESIDUAL_SECTION], &sections[HDE_CONTRACT_SECTION]);
    if (status != HDE_OK) return status;
    if (policy->contract && hde_scratch_size(&policy->residual) > scratch) {
        scratch = hde_scratch_size(&policy->residual);
    }
#endif
    policy->work_size = (uint16_t)(hde_state_elements(policy) + policy->actions + scratch + HDE_WORK_PADDING);
    return HDE_OK;
}

HDE_API hde_status hde_load(hde_policy *policy, const uint8_t *file, uint32_t size, hde_memory memory) {
    hde_section sections[HDE_SECTION_COUNT];
    hde_status status;
    uint32_t outputs;
    policy->file = file;
    policy->size = size;
    policy->memory = (uint8_t)memory;
    policy->step = NULL;
    if ((status = hde_check_envelope(policy)) != HDE_OK) return status;
    if ((status = hde_find_sections(policy, sections)) != HDE_OK) return status;
    if (!(outputs = hde_read_interface(policy, &sections[HDE_INTERFACE_SECTION]))) return HDE_MALFORMED;
    if ((status = hde_read_stages(policy, sections, outputs)) != HDE_OK) return status;
#if HDE_TRIPS
    if ((status = hde_read_trips(policy, &sections[HDE_TRIP_SECTION])) != HDE_OK) return status;
#endif

    policy->ranges = sections[HDE_RANGE_SECTION].payload;
    policy->known_answer = sections[HDE_TEST_SECTION].payload;
    if (HDE_FAULT(sections[HDE_RANGE_SECTION].size != 8u * policy->observations ||
                  sections[HDE_TEST_SECTION].size != 8 ||
                  !hde_all_moderate(policy->memory, policy->ranges, 2 * (size_t)policy->observations))) {
        return HDE_MALFORMED;
    }
    return HDE_OK;
}
