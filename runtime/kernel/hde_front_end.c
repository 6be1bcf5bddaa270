/* The front end: features from raw readings, in float32 with each operation rounded by itself. */
#include "hde_front_end.h"
#include "hde_tables.h"

#if HDE_FEATURE_KINDS
#define HDE_PI 3.14159265f
#define HDE_SMALLEST_BITS 0x2B800000UL /* 2^-40: no divisor is smaller */

HDE_SHARED float hde_limited_if_large(float value) {
    return hde_size_bits(value) > HDE_LARGEST_BITS ? hde_signed_like(value, HDE_LARGEST_BITS) : value;
}

/* Its first byte nearly always settles it, which spares an 8-bit processor the call. */
HDE_COPIED float hde_limited(float value) {
    const uint8_t first_byte = (uint8_t)(hde_bits(value) >> 24) & 0x7F;
    return first_byte < HDE_LARGEST_BITS >> 24 ? value : hde_limited_if_large(value);
}

/* For a value beyond half a turn. */
HDE_SHARED float hde_less_turns(float value, float turn) {
    const uint32_t turn_bits = hde_bits(turn), value_bits = hde_size_bits(value);
    const int32_t divisor = (int32_t)((turn_bits & HDE_FRACTION_BITS) | 0x800000UL);
    const float last_place = hde_from_bits((turn_bits & HDE_INFINITY_BITS) - (23UL << 23));
    int32_t rest = (int32_t)((value_bits & HDE_FRACTION_BITS) | 0x800000UL);
    uint8_t doublings;
    if (value_bits < turn_bits) return hde_difference(value, hde_signed_like(value, turn_bits));
    doublings = (uint8_t)(hde_exponent(value_bits) - hde_exponent(turn_bits));
    for (;; rest *= 2, doublings--) { /* long division of the significands */
        if (rest >= divisor) rest -= divisor;
        if (!doublings) break;
    }
    if (2 * rest > divisor) rest -= divisor;
    return hde_signed_like(value, hde_bits(hde_times_power((float)rest, last_place)));
}

/* The value less the nearest whole number of turns. It is exact, so a count far from zero loses nothing. */
HDE_TINY float hde_wrapped(float value, float turn) {
    return hde_size_bits(value) <= hde_bits(turn) - (1UL << 23) ? value : hde_less_turns(value, turn);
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
HDE_SHARED float hde_sine_of(float turns) {
    static const float coefficients[] HDE_FLASH = {39.536706f, -76.549782f, 81.601004f, -41.341655f, 6.2831852f};
    return hde_odd_polynomial(coefficients, turns);
}

HDE_SHARED float hde_arctangent(float rise, float run) {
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

HDE_COPIED float hde_reading(const hde_place *place, uint16_t channel) {
    return hde_limited(place->observation[channel]);
}

/* What is left of an old value after `elapsed` periods that each keep the share `smoothing`. */
HDE_SHARED float hde_share_kept(float smoothing, uint16_t elapsed) {
    float kept = 1;
    if (elapsed == 1) return smoothing;
    for (; elapsed; elapsed >>= 1, smoothing = hde_product(smoothing, smoothing)) {
        if (elapsed & 1) kept = hde_product(kept, smoothing);
    }
    return kept;
}

/* For up to half a turn either way. Puts the sine and the cosine in the frame. */
HDE_SHARED void hde_keep_sine_and_cosine(int16_t *frame, float turns) {
    hde_keep(frame, 1, hde_sine_of(hde_difference(0.25f, hde_from_bits(hde_size_bits(turns)))));
    if (hde_size_bits(turns) > hde_bits(0.25f)) turns = hde_difference(hde_signed_like(turns, hde_bits(0.5f)), turns);
    hde_keep(frame, 0, hde_sine_of(turns));
}

HDE_COPIED void hde_clock(const hde_place *place, const hde_feature *feature) {
    float phase = 0;
    if (place->started) {
        const float advance = hde_quotient(feature->settings[0], place->rate);
        phase = hde_wrapped(hde_sum(hde_recall(place->memory, 0), advance), 1);
    }
    hde_keep(place->memory, 0, phase);
    hde_keep_sine_and_cosine(place->frame, phase);
}

HDE_COPIED void hde_angle(const hde_place *place, const hde_feature *feature) {
    const float per_turn = feature->settings[0], offset = feature->settings[1], sign = feature->settings[2];
    float angle = hde_wrapped(hde_reading(place, feature->channels[0]), per_turn);
    if (hde_bits(offset)) angle = hde_wrapped(hde_difference(angle, offset), per_turn);
    hde_keep_sine_and_cosine(place->frame, hde_signed_like(sign, hde_bits(hde_quotient(angle, per_turn))));
}

/* A gap can hide whole turns. This adds those that bring the change nearest to what the last speed predicts. */
HDE_SHARED float hde_with_hidden_turns(float change, float predicted_speed, float rate, float wrap) {
    const float predicted = hde_limited(hde_quotient(hde_limited(predicted_speed), rate));
    const float shortfall = hde_difference(predicted, change);
    return hde_sum(change, hde_difference(shortfall, hde_wrapped(shortfall, wrap)));
}

HDE_SHARED float hde_smoothed(float now, float before, float smoothing, uint16_t elapsed) {
    return hde_between(now, before, hde_share_kept(smoothing, elapsed));
}

HDE_COPIED float hde_velocity(const hde_place *place, const hde_feature *feature) {
    const float scale = feature->settings[0], wrap = feature->settings[1], smoothing = feature->settings[2];
    const float reading = hde_reading(place, feature->channels[0]), last_reading = hde_recall(place->memory, 0);
    float velocity = 0;
    hde_keep(place->memory, 0, reading);
    if (place->started) {
        float change = hde_difference(reading, last_reading);
        if (hde_size_bits(wrap)) change = hde_wrapped(change, wrap);
        if (hde_size_bits(wrap) && hde_size_bits(scale) && place->elapsed > 1) {
            change = hde_with_hidden_turns(change, hde_quotient(hde_recall(place->memory, 1), scale), place->rate, wrap);
        }
        velocity = hde_limited(hde_product(hde_product(change, scale), place->rate));
        if (hde_size_bits(smoothing) || hde_bits(velocity) == HDE_SIGN_BIT) { /* adding a zero changes only -0 */
            velocity = hde_smoothed(velocity, hde_recall(place->memory, 1), smoothing, place->elapsed);
        }
    }
    hde_keep(place->memory, 1, velocity);
    return velocity;
}

HDE_COPIED float hde_tilt(const hde_place *place, const hde_feature *feature) {
    const float scale = feature->settings[0], smoothing = feature->settings[1];
    float tilt = hde_arctangent(hde_reading(place, feature->channels[1]), hde_reading(place, feature->channels[2]));
    if (place->started) {
        const float speed = hde_product(hde_reading(place, feature->channels[0]), scale);
        const float predicted = hde_sum(hde_recall(place->memory, 0), hde_quotient(speed, place->rate));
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
    const float twice_the_rate = hde_product(place->rate, 2);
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
HDE_SHARED void hde_gravity(const hde_place *place, const hde_feature *gyro, const hde_feature *accel) {
    float pull[3];
    uint8_t axis;
    for (axis = 0; axis < 3; axis++) {
        pull[axis] = hde_from_bits(hde_bits(hde_reading(place, accel->channels[axis])) ^ 0x80000000UL);
    }
    if (place->started) hde_follow_gyro(place, gyro, pull);
    for (axis = 0; axis < 3; axis++) hde_keep(place->memory, axis, pull[axis]);
    hde_keep_direction(place, pull);
}

/* `kinds` has a bit for each that it may be. */
HDE_COPIED float hde_sensed_feature(const hde_place *place, const hde_feature *feature, uint8_t kinds) {
    const float offset = feature->settings[0], scale = feature->settings[1];
    if ((kinds >> HDE_VELOCITY & 1) && feature->kind == HDE_VELOCITY) return hde_velocity(place, feature);
    if ((kinds >> HDE_TILT & 1) && feature->kind == HDE_TILT) return hde_tilt(place, feature);
    return hde_limited(hde_product(hde_less_offset(hde_reading(place, feature->channels[0]), offset), scale));
}

HDE_API float hde_watched_feature(const hde_place *place, const hde_feature *feature) {
    return hde_sensed_feature(place, feature, HDE_WATCHED_KINDS);
}

HDE_SHARED float hde_neutral(const hde_policy *policy, uint16_t index) {
    const hde_action_channel channel = hde_read_action(policy, index);
    if (policy->rests) {
        const float rest = hde_f32(policy->memory, policy->rests + 4 * index);
        if (hde_is_finite(rest)) return rest;
    }
    if (channel.safe_mode == HDE_SAFE_VALUE) return channel.safe_value;
    if (channel.discrete || hde_is_within(0, channel.low, channel.high)) {
        return hde_within(0, channel.low, channel.high);
    }
    return hde_product(hde_sum(channel.low, channel.high), 0.5f);
}

/* From -1 at the lower bound to 1 at the upper. */
HDE_COPIED float hde_unit_action(const hde_action_channel *channel, float action) {
    const float above_low = hde_difference(hde_within(action, channel->low, channel->high), channel->low);
    const float share = hde_quotient(above_low, hde_difference(channel->high, channel->low));
    return hde_difference(hde_times_power(share, 2), 1);
}

HDE_COPIED float hde_last_action(const hde_policy *policy, const hde_place *place, const hde_feature *feature) {
    const uint16_t index = feature->channels[0], start = feature->channels[1];
    const hde_action_channel channel = hde_known_action(policy, index);
    if (!place->started) {
        const int is_located = HDE_IS_KIND(feature->kind, HDE_TARGET) && start != HDE_NO_CHANNEL;
        hde_keep(place->memory, 0, is_located ? place->observation[start] : hde_neutral(policy, index));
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
HDE_SHARED void hde_fill_gap(uint16_t elapsed, uint16_t kind, int16_t *column, float before, uint16_t width,
                             uint16_t history) {
    uint16_t age;
    for (age = 1; age < elapsed && age < history; age++) {
        const float back = hde_quotient((float)age, (float)elapsed);
        hde_keep(column, (size_t)age * width, hde_in_gap(kind, hde_recall(column, 0), before, back));
    }
}

/* Steps the feature whose first record is `index`, and moves `place` on to the next. */
HDE_COPIED void hde_step_feature(const hde_policy *policy, hde_place *place, const hde_feature *feature, uint16_t index,
                                 uint16_t width, uint16_t history) {
    const uint8_t parts = hde_feature_width(feature->kind);
    const int has_gap = HDE_HISTORY && place->elapsed > 1;
    float before[HDE_WIDEST_FEATURE] = {0};
    uint8_t part;
    for (part = 0; has_gap && part < parts; part++) before[part] = hde_recall(place->frame, part);
    if (HDE_IS_LAST_ACTION(feature->kind)) {
        hde_keep(place->frame, 0, hde_last_action(policy, place, feature));
    } else if (HDE_IS_KIND(feature->kind, HDE_GRAVITY)) {
        const hde_place here = *place; /* a copy, so that the other features' can stay in registers */
        hde_feature gyro, accel;
        hde_read_feature(policy, index, &gyro);
        hde_read_feature(policy, (uint16_t)(index + 1), &accel);
        hde_gravity(&here, &gyro, &accel);
    } else if (HDE_IS_KIND(feature->kind, HDE_CLOCK)) {
        hde_clock(place, feature);
    } else if (HDE_IS_KIND(feature->kind, HDE_ANGLE)) {
        hde_angle(place, feature);
    } else {
        hde_keep(place->frame, 0, hde_sensed_feature(place, feature, HDE_FEATURE_KINDS));
    }
    for (part = 0; has_gap && part < parts; part++) {
        hde_fill_gap(place->elapsed, feature->kind, place->frame + 2 * part, before[part], width, history);
    }
    place->frame += 2 * parts;
    place->memory += 2 * hde_feature_memory(feature->kind);
}

HDE_API void hde_observe_after(const hde_policy *policy, int16_t *work, const float *observation, uint16_t elapsed) {
    const uint16_t history = HDE_HISTORY ? hde_history(policy) : 1;
    const uint16_t width = (uint16_t)(history > 1 ? hde_sensed_count(policy) / history : hde_sensed_count(policy));
    const uint16_t end = (uint16_t)(2 * hde_sensed_count(policy)); /* of the frames, in halves */
    hde_place place;
    uint16_t i;
    place.observation = observation;
    place.frame = work;
    place.memory = work + end + 2;
    place.started = hde_bits(hde_recall(work, hde_sensed_count(policy))) != 0;
    place.elapsed = elapsed && place.started ? elapsed : 1;
    place.rate = hde_rate_after(policy->sample_rate, place.elapsed);
    if (place.elapsed < history) {
        const uint16_t shift = (uint16_t)(2 * width * place.elapsed);
        for (i = end; i > shift; i--) work[i - 1] = work[i - 1 - shift];
    }
    HDE_FOR_EACH_FEATURE(policy, hde_step_feature(policy, &place, &feature, index, width, history));
    for (i = (uint16_t)(2 * width); i < end && !place.started; i++) work[i] = work[i - 2 * width];
    hde_keep(work, hde_sensed_count(policy), 1);
}

HDE_API void hde_observe(const hde_policy *policy, int16_t *work, const float *observation) {
    hde_observe_after(policy, work, observation, 1);
}

/* This and the next return where the next feature's memory is. */
HDE_COPIED uint16_t hde_note_action(const hde_feature *feature, int16_t *work, uint16_t at, const float *action) {
    if (HDE_IS_LAST_ACTION(feature->kind)) hde_keep(work, at, action[feature->channels[0]]);
    return (uint16_t)(at + hde_feature_memory(feature->kind));
}

HDE_COPIED uint16_t hde_take_step(const hde_policy *policy, const hde_feature *feature, const int16_t *work,
                                  uint16_t at, float *action) {
    if (HDE_IS_KIND(feature->kind, HDE_TARGET)) {
        const hde_action_channel channel = hde_known_action(policy, feature->channels[0]);
        const float last = hde_within(hde_recall(work, at), channel.low, channel.high);
        const float step = hde_product(hde_unit_action(&channel, action[feature->channels[0]]), feature->settings[0]);
        action[feature->channels[0]] = hde_within(hde_sum(last, step), channel.low, channel.high);
    }
    return (uint16_t)(at + hde_feature_memory(feature->kind));
}

HDE_API void hde_acted(const hde_policy *policy, int16_t *work, const float *action) {
    uint16_t at = (uint16_t)(hde_sensed_count(policy) + 1);
    if (!(HDE_HAS_KIND(HDE_LAST_ACTION) || HDE_HAS_KIND(HDE_TARGET)) || !policy->front_end) return;
    HDE_FOR_EACH_FEATURE(policy, at = hde_note_action(&feature, work, at, action));
    (void)work, (void)action, (void)at;
}

HDE_API void hde_take_steps(const hde_policy *policy, const int16_t *work, float *action) {
    uint16_t at = (uint16_t)(hde_sensed_count(policy) + 1);
    HDE_FOR_EACH_FEATURE(policy, at = hde_take_step(policy, &feature, work, at, action));
    (void)work, (void)action, (void)at;
}
#endif
