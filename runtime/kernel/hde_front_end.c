/* The front end: features from raw readings, in float32 with each operation rounded by itself. */
#include "hde_front_end.h"
#include "hde_tables.h"

#if HDE_FEATURE_KINDS
#define HDE_PI 3.14159265f
#define HDE_SMALLEST_BITS 0x2B800000UL /* 2^-40: no divisor is smaller */

/* As parameters, constants too are rounded to float32 on a processor with wider registers. */
static inline float hde_sum(float a, float b) { return hde_rounded(a + b); }
static inline float hde_difference(float a, float b) { return hde_rounded(a - b); }
static inline float hde_product(float a, float b) { return hde_rounded(a * b); }
static inline float hde_quotient(float a, float b) { return hde_rounded(a / b); }

static inline float hde_from_bits(uint32_t bits) {
    hde_float_bits number;
    number.bits = bits;
    return number.value;
}

static inline uint32_t hde_size_bits(float value) { return hde_bits(value) & 0x7FFFFFFFUL; }

static inline float hde_signed_like(float sign, uint32_t size_bits) {
    return hde_from_bits((hde_bits(sign) & 0x80000000UL) ^ size_bits);
}

static inline float hde_limited(float value) {
    return hde_size_bits(value) > HDE_LARGEST_BITS ? hde_signed_like(value, HDE_LARGEST_BITS) : value;
}

/* The value less the nearest whole number of turns. It is exact, so a count far from zero loses nothing. */
static inline float hde_wrapped(float value, float turn) {
    const uint32_t turn_bits = hde_bits(turn), value_bits = hde_size_bits(value);
    if (value_bits >= turn_bits) { /* long division of the significands */
        const uint32_t divisor = (turn_bits & 0x7FFFFFUL) | 0x800000UL;
        const float last_place = hde_from_bits((turn_bits & 0x7F800000UL) - (23UL << 23));
        uint32_t rest = (value_bits & 0x7FFFFFUL) | 0x800000UL;
        uint8_t doublings = (uint8_t)((value_bits >> 23) - (turn_bits >> 23));
        for (;; rest <<= 1, doublings--) {
            if (rest >= divisor) rest -= divisor;
            if (!doublings) break;
        }
        value = hde_signed_like(value, hde_bits(hde_product((float)(int32_t)rest, last_place)));
    }
    if (hde_size_bits(value) <= turn_bits - (1UL << 23)) return value; /* within half a turn */
    return hde_difference(value, hde_signed_like(value, turn_bits));
}

/* The coefficients run from the ninth power down. */
static inline float hde_odd_polynomial(const float *coefficients, float value) {
    const float square = hde_product(value, value);
    float total = HDE_LOOK_UP_FLOAT(coefficients, 0);
    uint8_t i;
    for (i = 1; i < 5; i++) total = hde_sum(hde_product(square, total), HDE_LOOK_UP_FLOAT(coefficients, i));
    return hde_product(total, value);
}

/* For up to a quarter of a turn either way. */
static inline float hde_sine_of(float turns) {
    static const float coefficients[] HDE_FLASH = {39.536706f, -76.549782f, 81.601004f, -41.341655f, 6.2831852f};
    return hde_odd_polynomial(coefficients, turns);
}

static inline float hde_arctangent(float rise, float run) {
    static const float coefficients[] HDE_FLASH = {0.0208351f, -0.085133f, 0.180141f, -0.3302995f, 0.999866f};
    const uint32_t least = HDE_SMALLEST_BITS;
    const int is_steep = hde_size_bits(rise) > hde_size_bits(run);
    const uint32_t smaller = hde_size_bits(is_steep ? run : rise), larger = hde_size_bits(is_steep ? rise : run);
    const float slope = hde_quotient(hde_from_bits(smaller), hde_from_bits(larger < least ? least : larger));
    float angle = hde_odd_polynomial(coefficients, slope);
    if (is_steep) angle = hde_difference(HDE_PI / 2, angle);
    if (hde_bits(run) > 0x80000000UL) angle = hde_difference(HDE_PI, angle); /* below zero */
    return hde_bits(rise) > 0x80000000UL ? hde_signed_like(rise, hde_bits(angle)) : angle;
}

static inline float hde_reading(const hde_place *place, uint16_t channel) {
    return hde_limited(place->observation[channel]);
}

/* One over the time since the last sample. */
static inline float hde_rate(const hde_place *place) {
    const float rate = hde_quotient(1e6f, hde_rounded((float)place->period_us));
    return place->elapsed > 1 ? hde_quotient(rate, (float)place->elapsed) : rate;
}

/* What is left of an old value after `elapsed` periods that each keep the share `smoothing`. */
static inline float hde_share_kept(float smoothing, uint16_t elapsed) {
    float kept = 1;
    if (elapsed == 1) return smoothing;
    for (; elapsed; elapsed >>= 1, smoothing = hde_product(smoothing, smoothing)) {
        if (elapsed & 1) kept = hde_product(kept, smoothing);
    }
    return kept;
}

/* For up to half a turn either way. Returns the sine, and puts the cosine after its place. */
static inline float hde_sine_and_cosine(const hde_place *place, float turns) {
    hde_keep(place->frame, 1, hde_sine_of(hde_difference(0.25f, hde_from_bits(hde_size_bits(turns)))));
    if (hde_size_bits(turns) > hde_bits(0.25f)) turns = hde_difference(hde_signed_like(turns, hde_bits(0.5f)), turns);
    return hde_sine_of(turns);
}

static inline float hde_clock(const hde_place *place, const hde_feature *feature) {
    float phase = 0;
    if (place->started) {
        const float advance = hde_quotient(feature->settings[0], hde_rate(place));
        phase = hde_wrapped(hde_sum(hde_recall(place->memory, 0), advance), 1);
    }
    hde_keep(place->memory, 0, phase);
    return hde_sine_and_cosine(place, phase);
}

static inline float hde_angle(const hde_place *place, const hde_feature *feature) {
    const float per_turn = feature->settings[0], offset = feature->settings[1], sign = feature->settings[2];
    const float reading = hde_wrapped(hde_reading(place, feature->channels[0]), per_turn);
    const float angle = hde_wrapped(hde_difference(reading, offset), per_turn);
    return hde_sine_and_cosine(place, hde_product(hde_quotient(angle, per_turn), sign));
}

static inline float hde_velocity(const hde_place *place, const hde_feature *feature) {
    const float scale = feature->settings[0], wrap = feature->settings[1], smoothing = feature->settings[2];
    const float reading = hde_reading(place, feature->channels[0]);
    float velocity = 0;
    if (place->started) {
        const float rate = hde_rate(place), before = hde_recall(place->memory, 1);
        float change = hde_difference(reading, hde_recall(place->memory, 0));
        if (hde_size_bits(wrap)) change = hde_wrapped(change, wrap);
        if (hde_size_bits(wrap) && hde_size_bits(scale) && place->elapsed > 1) {
            /* A gap can hide whole turns. Add those that bring the change nearest to what the last speed predicts. */
            const float predicted = hde_limited(hde_quotient(hde_limited(hde_quotient(before, scale)), rate));
            const float shortfall = hde_difference(predicted, change);
            change = hde_sum(change, hde_difference(shortfall, hde_wrapped(shortfall, wrap)));
        }
        velocity = hde_limited(hde_product(hde_product(change, scale), rate));
        velocity = hde_between(velocity, before, hde_share_kept(smoothing, place->elapsed));
    }
    hde_keep(place->memory, 0, reading);
    hde_keep(place->memory, 1, velocity);
    return velocity;
}

static inline float hde_tilt(const hde_place *place, const hde_feature *feature) {
    const float scale = feature->settings[0], smoothing = feature->settings[1];
    float tilt = hde_arctangent(hde_reading(place, feature->channels[1]), hde_reading(place, feature->channels[2]));
    if (place->started) {
        const float speed = hde_product(hde_reading(place, feature->channels[0]), scale);
        const float predicted = hde_sum(hde_recall(place->memory, 0), hde_quotient(speed, hde_rate(place)));
        const float lead = hde_wrapped(hde_difference(predicted, tilt), 2 * HDE_PI);
        tilt = hde_wrapped(hde_sum(tilt, hde_product(lead, hde_share_kept(smoothing, place->elapsed))), 2 * HDE_PI);
    }
    hde_keep(place->memory, 0, tilt);
    return tilt;
}

static inline void hde_cross(const float *first, const float *second, float *product) {
    uint8_t axis, a = 1, b = 2;
    for (axis = 0; axis < 3; a = b, b = axis++) {
        product[axis] = hde_difference(hde_product(first[a], second[b]), hde_product(first[b], second[a]));
    }
}

static inline float hde_squared_length(const float *vector) {
    const float flat = hde_sum(hde_product(vector[0], vector[0]), hde_product(vector[1], vector[1]));
    return hde_sum(flat, hde_product(vector[2], vector[2]));
}

/* Turns the last estimate against the body's turn, and moves `pull` from what was measured toward it. */
static inline void hde_follow_gyro(const hde_place *place, const hde_feature *gyro, float *pull) {
    const float twice_the_rate = hde_product(hde_rate(place), 2);
    const float kept = hde_share_kept(gyro->settings[1], place->elapsed);
    float before[3], half_turn[3], across[3], inward[3], gain;
    uint8_t axis;
    for (axis = 0; axis < 3; axis++) {
        const float speed = hde_product(hde_reading(place, gyro->channels[axis]), gyro->settings[0]);
        half_turn[axis] = hde_limited(hde_quotient(speed, twice_the_rate));
        before[axis] = hde_recall(place->memory, axis);
    }
    hde_cross(before, half_turn, across); /* Cayley's form of a rotation, which keeps the length and needs no sine */
    hde_cross(across, half_turn, inward);
    gain = hde_quotient(2, hde_sum(1, hde_squared_length(half_turn)));
    for (axis = 0; axis < 3; axis++) {
        const float change = hde_product(hde_sum(across[axis], inward[axis]), gain);
        pull[axis] = hde_between(pull[axis], hde_limited(hde_sum(before[axis], change)), kept);
    }
}

/* Puts the unit vector in the frame. For a vector of next to no length, that of a level body. */
static inline void hde_keep_direction(const hde_place *place, float *vector) {
    uint32_t largest = 0;
    float square, inverse;
    uint8_t axis, round;
    for (axis = 0; axis < 3; axis++) {
        if (hde_size_bits(vector[axis]) > largest) largest = hde_size_bits(vector[axis]);
    }
    for (axis = 0; axis < 3; axis++) {
        const float level = axis == 2 ? -1.0f : 0.0f;
        vector[axis] = largest < HDE_SMALLEST_BITS ? level : hde_quotient(vector[axis], hde_from_bits(largest));
    }
    square = hde_squared_length(vector); /* from 1 to 3, where a line is a good start for Newton's inverse root */
    inverse = hde_difference(1.14f, hde_product(square, 0.2f));
    for (round = 0; round < 3; round++) {
        const float excess = hde_product(hde_product(hde_product(square, 0.5f), inverse), inverse);
        inverse = hde_product(inverse, hde_difference(1.5f, excess));
    }
    for (axis = 0; axis < 3; axis++) hde_keep(place->frame, axis, hde_product(vector[axis], inverse));
}

/* The memory is gravity in the accelerometer's unit. So shocks cancel out, and a sample in free fall has no weight. */
static inline void hde_gravity(const hde_place *place, const hde_feature *gyro, const hde_feature *accel) {
    float pull[3];
    uint8_t axis;
    for (axis = 0; axis < 3; axis++) {
        pull[axis] = hde_from_bits(hde_bits(hde_reading(place, accel->channels[axis])) ^ 0x80000000UL);
    }
    if (place->started) hde_follow_gyro(place, gyro, pull);
    for (axis = 0; axis < 3; axis++) hde_keep(place->memory, axis, pull[axis]);
    hde_keep_direction(place, pull);
}

HDE_API float hde_sensed_feature(const hde_place *place, const hde_feature *feature) {
    if (HDE_HAS_KIND(HDE_ANGLE) && feature->kind == HDE_ANGLE) return hde_angle(place, feature);
    if (HDE_HAS_KIND(HDE_VELOCITY) && feature->kind == HDE_VELOCITY) return hde_velocity(place, feature);
    if (HDE_HAS_KIND(HDE_TILT) && feature->kind == HDE_TILT) return hde_tilt(place, feature);
    return hde_limited(hde_product(hde_difference(hde_reading(place, feature->channels[0]), feature->settings[0]),
                                   feature->settings[1]));
}

static inline float hde_neutral(const hde_policy *policy, uint16_t index, const hde_action_channel *channel) {
    if (policy->rests) {
        const float rest = hde_f32(policy->memory, policy->rests + 4 * index);
        if (hde_is_finite(rest)) return rest;
    }
    if (channel->safe_mode == HDE_SAFE_VALUE) return channel->safe_value;
    if (channel->discrete || (channel->low <= 0 && 0 <= channel->high)) {
        return hde_within(0, channel->low, channel->high);
    }
    return hde_product(hde_sum(channel->low, channel->high), 0.5f);
}

/* From -1 at the lower bound to 1 at the upper. */
static inline float hde_unit_action(const hde_action_channel *channel, float action) {
    const float above_low = hde_difference(hde_within(action, channel->low, channel->high), channel->low);
    return hde_difference(hde_product(hde_quotient(above_low, hde_difference(channel->high, channel->low)), 2), 1);
}

static inline float hde_last_action(const hde_policy *policy, const hde_place *place, const hde_feature *feature) {
    const uint16_t index = feature->channels[0], start = feature->channels[1];
    const hde_action_channel channel = hde_action_at(policy, index);
    if (!place->started) {
        const int is_located = HDE_IS_KIND(feature->kind, HDE_TARGET) && start != HDE_NO_CHANNEL;
        hde_keep(place->memory, 0, is_located ? place->observation[start] : hde_neutral(policy, index, &channel));
    }
    return hde_unit_action(&channel, hde_recall(place->memory, 0));
}

/* A feature's value at the share `back` of the way from this sample to the last. An action was held in between. */
static inline float hde_in_gap(uint16_t kind, float now, float before, float back) {
    if (HDE_IS_LAST_ACTION(kind)) return now;
    if (HDE_HAS_KIND(HDE_TILT) && kind == HDE_TILT) {
        const float change = hde_wrapped(hde_difference(before, now), 2 * HDE_PI);
        return hde_wrapped(hde_sum(now, hde_product(change, back)), 2 * HDE_PI);
    }
    return hde_between(now, before, back);
}

/* Frames stay one period apart. `column` is one value's place in the newest frame, and `before` what stood there. */
static inline void hde_fill_gap(const hde_place *place, uint16_t kind, int16_t *column, float before, uint16_t width,
                                uint16_t history) {
    uint16_t age;
    for (age = 1; age < place->elapsed && age < history; age++) {
        const float back = hde_quotient((float)age, (float)place->elapsed);
        hde_keep(column, (size_t)age * width, hde_in_gap(kind, hde_recall(column, 0), before, back));
    }
}

HDE_API void hde_observe_after(const hde_policy *policy, int16_t *work, const float *observation, uint16_t elapsed) {
    const uint16_t history = HDE_HISTORY ? hde_history(policy) : 1, width = hde_sensed_count(policy) / history;
    const uint16_t end = (uint16_t)(2 * hde_sensed_count(policy)); /* of the frames, in halves */
    hde_feature feature;
    hde_place place;
    uint16_t i;
    place.observation = observation;
    place.period_us = policy->period_us;
    place.frame = work;
    place.memory = work + end + 2;
    place.started = hde_bits(hde_recall(work, hde_sensed_count(policy))) != 0;
    place.elapsed = elapsed && place.started ? elapsed : 1;
    if (place.elapsed < history) {
        const uint16_t shift = (uint16_t)(2 * width * place.elapsed);
        for (i = end; i > shift; i--) work[i - 1] = work[i - 1 - shift];
    }
    for (i = 0; i < hde_feature_records(policy); i = (uint16_t)(i + hde_feature_length(feature.kind))) {
        float before[HDE_WIDEST_FEATURE] = {0};
        uint8_t part, parts;
        hde_read_feature(policy, i, &feature);
        parts = hde_feature_width(feature.kind);
        for (part = 0; HDE_HISTORY && part < parts; part++) before[part] = hde_recall(place.frame, part);
        if (HDE_IS_LAST_ACTION(feature.kind)) {
            hde_keep(place.frame, 0, hde_last_action(policy, &place, &feature));
        } else if (HDE_IS_KIND(feature.kind, HDE_GRAVITY)) {
            hde_feature accel;
            hde_read_feature(policy, (uint16_t)(i + 1), &accel);
            hde_gravity(&place, &feature, &accel);
        } else if (HDE_IS_KIND(feature.kind, HDE_CLOCK)) {
            hde_keep(place.frame, 0, hde_clock(&place, &feature));
        } else {
            hde_keep(place.frame, 0, hde_sensed_feature(&place, &feature));
        }
        for (part = 0; HDE_HISTORY && place.elapsed > 1 && part < parts; part++) {
            hde_fill_gap(&place, feature.kind, place.frame + 2 * part, before[part], width, history);
        }
        place.frame += 2 * parts;
        place.memory += 2 * hde_feature_memory(feature.kind);
    }
    for (i = (uint16_t)(2 * width); i < end && !place.started; i++) work[i] = work[i - 2 * width];
    hde_keep(work, hde_sensed_count(policy), 1);
}

HDE_API void hde_observe(const hde_policy *policy, int16_t *work, const float *observation) {
    hde_observe_after(policy, work, observation, 1);
}

HDE_API void hde_acted(const hde_policy *policy, int16_t *work, const float *action) {
    uint16_t i, at = (uint16_t)(hde_sensed_count(policy) + 1);
    hde_feature feature;
    if (!(HDE_HAS_KIND(HDE_LAST_ACTION) || HDE_HAS_KIND(HDE_TARGET)) || !policy->front_end) return;
    for (i = 0; i < hde_feature_records(policy); i = (uint16_t)(i + hde_feature_length(feature.kind))) {
        hde_read_feature(policy, i, &feature);
        if (HDE_IS_LAST_ACTION(feature.kind)) hde_keep(work, at, action[feature.channels[0]]);
        at = (uint16_t)(at + hde_feature_memory(feature.kind));
    }
}

HDE_API void hde_take_steps(const hde_policy *policy, const int16_t *work, float *action) {
    uint16_t i, at = (uint16_t)(hde_sensed_count(policy) + 1);
    hde_feature feature;
    for (i = 0; i < hde_feature_records(policy); i = (uint16_t)(i + hde_feature_length(feature.kind))) {
        hde_read_feature(policy, i, &feature);
        if (HDE_IS_KIND(feature.kind, HDE_TARGET)) {
            const hde_action_channel channel = hde_action_at(policy, feature.channels[0]);
            const float last = hde_within(hde_recall(work, at), channel.low, channel.high);
            const float step = hde_product(hde_unit_action(&channel, action[feature.channels[0]]), feature.settings[0]);
            action[feature.channels[0]] = hde_within(hde_sum(last, step), channel.low, channel.high);
        }
        at = (uint16_t)(at + hde_feature_memory(feature.kind));
    }
}
#endif
