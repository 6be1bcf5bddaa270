/* The records of the TRIP section. */
#ifndef HDE_TRIPS_H
#define HDE_TRIPS_H

#include "hde_front_end.h"

#if HDE_TRIPS
enum { HDE_STUCK_MOTOR = 256, HDE_STUCK_SERVO }; /* in the place of a feature's kind */

typedef struct {
    hde_feature watched; /* for a stuck reading: its channel and its motor, and its tolerance as the first setting */
    float low, high;     /* the feature's range, or the actions that do not drive the motor */
    uint32_t periods;    /* of driving, after which a still reading is stuck */
} hde_trip_rule;

static inline void hde_read_trip(const hde_trips *trips, uint16_t index, hde_trip_rule *trip) {
    const uint8_t *record = trips->records + (size_t)index * HDE_TRIP_RECORD_BYTES;
    hde_parse_feature(trips->memory, record, &trip->watched);
    trip->low = hde_f32(trips->memory, record + HDE_FEATURE_RECORD_BYTES);
    trip->high = hde_f32(trips->memory, record + HDE_FEATURE_RECORD_BYTES + 4);
    trip->periods = hde_u32(trips->memory, record + HDE_FEATURE_RECORD_BYTES + 8);
}
#endif

#endif
