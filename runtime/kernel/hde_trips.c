/* The trips that a task declares: a reading that is stuck while its motor is driven, and a feature out of range. */
#include "hde_trips.h"

#if HDE_TRIPS
static int hde_is_stuck(const hde_trip_rule *trip, hde_trip_state *state, const float *observation,
                        const float *applied, uint16_t elapsed) {
    const float reading = observation[trip->watched.channels[0]], action = applied[trip->watched.channels[1]];
    const float tolerance = trip->watched.settings[0];
    float moved = 0, effort = 0;
    if (state->started) {
        moved = reading - hde_recall(state->memory, 0);
        effort = action - hde_recall(state->memory, 1);
    }
    if (!state->started || moved > tolerance || moved < -tolerance) {
        hde_keep(state->memory, 0, reading);
        hde_keep(state->memory, 1, trip->watched.kind == HDE_STUCK_SERVO ? action : 0);
        state->driven_periods = 0;
    } else if ((effort < trip->low || trip->high < effort) && state->driven_periods < trip->periods) {
        state->driven_periods += elapsed;
    }
    return state->driven_periods >= trip->periods;
}

#if HDE_FEATURE_KINDS
static int hde_is_out_of_range(const hde_trip_rule *trip, hde_trip_state *state, const float *observation,
                               uint32_t period_us, uint16_t elapsed) {
    hde_place place;
    float value;
    place.observation = observation;
    place.frame = NULL;
    place.memory = state->memory;
    place.rate = trip->watched.kind == HDE_READING ? 0 : hde_rate_after(hde_sample_rate(period_us), elapsed);
    place.elapsed = elapsed;
    place.started = state->started;
    value = hde_watched_feature(&place, &trip->watched);
    return value < trip->low || trip->high < value;
}
#endif

HDE_API void hde_reset_trips(const hde_trips *trips, hde_trip_state *states) {
    uint16_t i;
    for (i = 0; i < trips->count; i++) states[i].started = 0;
}

HDE_API hde_verdict hde_check_trips(const hde_trips *trips, hde_trip_state *states, const float *observation,
                                    const float *applied, uint16_t elapsed, uint16_t *channel) {
    hde_trip_rule trip;
    uint16_t i;
    if (!elapsed) elapsed = 1;
    for (i = 0; i < trips->count; i++) {
        hde_read_trip(trips, i, &trip);
        *channel = trip.watched.channels[0];
        if (trip.watched.kind >= HDE_STUCK_MOTOR) {
            if (hde_is_stuck(&trip, states + i, observation, applied, elapsed)) return HDE_READING_STUCK;
#if HDE_FEATURE_KINDS
        } else if (hde_is_out_of_range(&trip, states + i, observation, trips->period_us, elapsed)) {
            return HDE_FEATURE_OUT_OF_RANGE;
#endif
        }
        states[i].started = 1;
    }
    return HDE_ALL_WELL;
}
#endif
