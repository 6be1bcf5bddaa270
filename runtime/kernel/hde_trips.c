/* The trips that a task declares: a reading that is stuck while its motor is driven, and a feature out of range. */
#include "hde_trips.h"

#if HDE_TRIPS
static int hde_is_outside(uint8_t memory, const uint8_t *record, float value) {
    return hde_is_below(value, hde_f32(memory, record + HDE_TRIP_LOW)) ||
           hde_is_below(hde_f32(memory, record + HDE_TRIP_HIGH), value);
}

static int hde_has_moved(uint8_t memory, const uint8_t *record, float reading, float kept) {
    const uint32_t tolerance = hde_size_bits(hde_f32(memory, record + HDE_TRIP_TOLERANCE));
    if (hde_bits(reading) == hde_bits(kept)) return 0;
    if (!tolerance) return hde_size_bits(reading) || hde_size_bits(kept); /* 0 and -0 are the same reading */
    return hde_size_bits(hde_difference(reading, kept)) > tolerance;
}

static int hde_is_stuck(uint8_t memory, const uint8_t *record, hde_trip_state *state, float reading,
                        const float *applied, uint16_t elapsed) {
    const float *action = applied + hde_u16(memory, record + HDE_TRIP_MOTOR);
    uint32_t periods;
    if (!state->started || hde_has_moved(memory, record, reading, hde_recall(state->memory, 0))) {
        hde_keep(state->memory, 0, reading);
        hde_keep(state->memory, 1, hde_u16(memory, record) == HDE_STUCK_SERVO ? *action : 0);
        state->driven_periods = 0;
        return 0;
    }
    periods = hde_u32(memory, record + HDE_TRIP_PERIODS);
    if (state->driven_periods < periods &&
        hde_is_outside(memory, record, hde_less_offset(*action, hde_recall(state->memory, 1)))) {
        state->driven_periods += elapsed;
    }
    return state->driven_periods >= periods;
}

#if HDE_FEATURE_KINDS && HDE_WATCHED_KINDS
static int hde_is_out_of_range(const hde_trips *trips, const uint8_t *record, hde_trip_state *state,
                               const float *observation, uint16_t elapsed) {
    hde_feature watched;
    hde_place place;
    hde_parse_feature(trips->memory, record, &watched);
    place.observation = observation;
    place.frame = NULL;
    place.memory = state->memory;
    place.rate = watched.kind == HDE_READING ? 0 : hde_rate_after(hde_sample_rate(trips->period_us), elapsed);
    place.elapsed = elapsed;
    place.started = state->started;
    return hde_is_outside(trips->memory, record, hde_watched_feature(&place, &watched));
}
#endif

HDE_API void hde_reset_trips(const hde_trips *trips, hde_trip_state *states) {
    uint16_t i;
    for (i = 0; i < trips->count; i++) states[i].started = 0;
}

HDE_API hde_verdict hde_check_trips(const hde_trips *trips, hde_trip_state *states, const float *observation,
                                    const float *applied, uint16_t elapsed, uint16_t *channel) {
    const uint8_t *record = trips->records, memory = trips->memory;
    uint16_t left;
    if (!elapsed) elapsed = 1;
    for (left = trips->count; left; left--, record += HDE_TRIP_RECORD_BYTES, states++) {
        *channel = hde_u16(memory, record + HDE_TRIP_READING);
        if (hde_u16(memory, record) >= HDE_STUCK_MOTOR) {
            if (hde_is_stuck(memory, record, states, observation[*channel], applied, elapsed)) return HDE_READING_STUCK;
#if HDE_FEATURE_KINDS && HDE_WATCHED_KINDS
        } else if (hde_is_out_of_range(trips, record, states, observation, elapsed)) {
            return HDE_FEATURE_OUT_OF_RANGE;
#endif
        }
        states->started = 1;
    }
    return HDE_ALL_WELL;
}
#endif
