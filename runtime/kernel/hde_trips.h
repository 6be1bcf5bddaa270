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

/* Where its parts are in a record. */
enum { HDE_TRIP_READING = 2, HDE_TRIP_MOTOR = 4, HDE_TRIP_TOLERANCE = 8 };
enum { HDE_TRIP_LOW = HDE_FEATURE_RECORD_BYTES, HDE_TRIP_HIGH = HDE_TRIP_LOW + 4, HDE_TRIP_PERIODS = HDE_TRIP_HIGH + 4 };

static inline void hde_read_trip(const hde_trips *trips, uint16_t index, hde_trip_rule *trip) {
    const uint8_t *record = trips->records + (size_t)index * HDE_TRIP_RECORD_BYTES;
    hde_parse_feature(trips->memory, record, &trip->watched);
    trip->low = hde_f32(trips->memory, record + HDE_TRIP_LOW);
    trip->high = hde_f32(trips->memory, record + HDE_TRIP_HIGH);
    trip->periods = hde_u32(trips->memory, record + HDE_TRIP_PERIODS);
}
#endif

#endif
