/* The board's states, and the only code that calls the motor callback. */
#include "hde_link_parts.h"

#define HDE_ARM_INPUT_OFF_US 50000UL /* longer than a contact bounces */
#define HDE_APPROACH_US 2000000UL    /* for a servo's whole travel, as a board arms itself */
#define HDE_SERVO_SLACK 0.05f        /* of its travel: a servo this far beyond a bound may still be armed */

/* Returns the motor with HDE_SAFE_UNDECLARED as its mode if its declaration cannot be used. */
static void hde_read_motor(const hde_link *link, uint16_t index, hde_motor *motor, hde_limits *bounds) {
    const uint8_t *record = link->board.interface + HDE_INTERFACE_HEADER_BYTES + index * HDE_ACTION_RECORD_BYTES;
    const hde_motor *declared = link->board.motors + index;
    motor->safe_mode = hde_flash_u32(&declared->safe_mode);
    motor->safe_value = hde_flash_float(&declared->safe_value);
    motor->slew = hde_flash_float(&declared->slew);
    bounds->low = hde_f32(HDE_IN_FLASH, record);
    bounds->high = hde_f32(HDE_IN_FLASH, record + 4);
    if (motor->safe_mode > HDE_SAFE_OFF || !hde_is_within(motor->safe_value, bounds->low, bounds->high)) {
        motor->safe_mode = HDE_SAFE_UNDECLARED;
    }
    if (hde_u8(HDE_IN_FLASH, record + HDE_ACTION_RECORD_BYTES - 1)) motor->slew = 0; /* choices have no order */
}

/* The reading that says where the motor is, or HDE_BLIND_SERVO, or HDE_NOT_A_SERVO. */
static uint16_t hde_servo_reading(const hde_link *link, uint16_t motor) {
    uint16_t reading = HDE_NOT_A_SERVO;
    if (HDE_SERVOS && link->board.servos) hde_copy_from_flash(&reading, link->board.servos + motor, sizeof reading);
    return reading;
}

/* A servo that is limp, or has had no command yet, may be anywhere. Its next move starts from where it is. No command
 * leaves the bounds, so from far outside them that move would be a jump. */
void hde_find_servos(hde_link *link) {
    hde_motor motor;
    hde_limits bounds;
    uint16_t i;
    for (i = 0; HDE_SERVOS && !link->is_driving && i < link->actions; i++) {
        const uint16_t reading = hde_servo_reading(link, i);
        if (reading >= link->observations || !hde_is_finite(link->board.observation[reading])) continue;
        hde_read_motor(link, i, &motor, &bounds);
        if (motor.safe_mode == HDE_SAFE_OFF || (motor.safe_mode == HDE_SAFE_HOLD && !link->has_driven)) {
            const float place = link->board.observation[reading];
            const float slack = (bounds.high - bounds.low) * HDE_SERVO_SLACK;
            link->applied[i] = hde_within(place, bounds.low, bounds.high);
            if (link->status.state == HDE_ARMED && (place < bounds.low - slack || place > bounds.high + slack)) {
                hde_trip(link, HDE_TRIP_SERVO_OUT_OF_BOUNDS, i);
            }
        }
    }
}

#if HDE_TRIPS
static hde_trips hde_board_trips(const hde_link *link) {
    hde_trips trips;
    trips.records = link->board.trips;
    trips.period_us = link->period_us;
    trips.count = link->board.trip_count;
    trips.memory = HDE_IN_FLASH;
    return trips;
}
#endif

void hde_apply_safe_action(hde_link *link) {
    hde_motor motor;
    hde_limits bounds;
    uint16_t i;
    if (link->in_hil) return;
    for (i = 0; i < link->actions; i++) {
        hde_read_motor(link, i, &motor, &bounds);
        if ((uint8_t)motor.safe_mode == HDE_SAFE_HOLD) continue;
        link->applied[i] = motor.safe_value;
        link->board.drive(i, motor.safe_value, (uint8_t)motor.safe_mode == HDE_SAFE_VALUE);
    }
}

void hde_start_safe(hde_link *link) {
    uint16_t i;
    for (i = 0; i < link->actions; i++) {
        link->applied[i] = hde_flash_float(&link->board.motors[i].safe_value);
    }
    hde_apply_safe_action(link);
}

void hde_go_safe(hde_link *link, uint8_t state) {
    if (link->status.state != HDE_TRIPPED) link->status.state = state;
    link->awaits_command = link->step_is_due = link->is_driving = 0;
    hde_apply_safe_action(link);
}

void hde_trip(hde_link *link, uint8_t reason, uint16_t channel) {
    link->status.trip = reason;
    link->status.channel = channel;
    link->owes_sample = !link->board.policy; /* tells the driving host at once */
    hde_go_safe(link, HDE_TRIPPED);
}

void hde_begin_episode(hde_link *link, uint32_t timeout_us) {
    link->status.state = HDE_ARMED;
    link->status.trip = HDE_TRIP_NONE;
    link->status.episode++;
    link->timeout_us = timeout_us ? timeout_us : link->board.timeout_us;
    link->heard_at = link->now;
    link->owes_sample = 0;
    link->step_is_due = 1;
    link->approach_left_us = link->has_policy ? HDE_APPROACH_US : 0; /* a host makes its own approach */
    if (link->has_policy) {
        hde_reset(&link->policy, link->work);
        hde_rest_set_points(link);
    }
#if HDE_TRIPS
    {
        const hde_trips trips = hde_board_trips(link);
        hde_reset_trips(&trips, link->board.trip_states);
    }
#endif
}

uint8_t hde_arm(hde_link *link) {
    hde_motor motor;
    hde_limits bounds;
    uint16_t i;
    if (link->status.state == HDE_ARMED) return HDE_WRONG_STATE;
    if (!hde_u32(HDE_IN_FLASH, link->board.interface + 4) && !link->board.lockstep) return HDE_NO_PERIOD;
    if (link->board.inputs() & HDE_STOP_INPUT) return HDE_STOP_IS_ON;
    for (i = 0; i < link->actions; i++) {
        hde_read_motor(link, i, &motor, &bounds);
        if ((uint8_t)motor.safe_mode == HDE_SAFE_UNDECLARED) return HDE_NO_SAFE_ACTION;
    }
    link->in_hil = 0;
    hde_begin_episode(link, 0);
    return HDE_DONE;
}

/* After arming, servos move slowly until they have all caught up with the policy, or have had time to. */
static void hde_approach(hde_link *link) {
    const float share = (float)link->period_us * (1.0f / HDE_APPROACH_US);
    hde_motor motor;
    hde_limits bounds;
    uint8_t is_behind = 0;
    uint16_t i;
    for (i = 0; i < link->actions; i++) {
        float step, wanted = link->action[i];
        if (hde_servo_reading(link, i) == HDE_NOT_A_SERVO) continue;
        hde_read_motor(link, i, &motor, &bounds);
        step = (bounds.high - bounds.low) * share;
        link->action[i] = hde_within(wanted, link->applied[i] - step, link->applied[i] + step);
        if (link->action[i] != wanted) is_behind = 1;
    }
    if (is_behind && link->approach_left_us > link->period_us) {
        link->approach_left_us -= link->period_us;
    } else {
        link->approach_left_us = 0;
    }
}

void hde_apply_action(hde_link *link) {
    hde_motor motor;
    hde_limits bounds;
    uint16_t i;
    for (i = 0; i < link->actions; i++) {
        if (!hde_is_finite(link->action[i])) {
            hde_trip(link, HDE_TRIP_ACTION_NOT_FINITE, i);
            return;
        }
    }
    if (HDE_SERVOS && link->approach_left_us) hde_approach(link);
    link->is_driving = link->has_driven = 1;
    for (i = 0; i < link->actions; i++) {
        float value = link->action[i], *applied = link->applied + i;
        hde_read_motor(link, i, &motor, &bounds);
        if (hde_bits(motor.slew) && motor.slew > 0) { /* without an FPU, the bits are quicker to ask */
            value = hde_within(value, hde_difference(*applied, motor.slew), hde_sum(*applied, motor.slew));
        }
        *applied = hde_within(value, bounds.low, bounds.high);
        link->board.drive(i, *applied, 1);
    }
    link->status.latency_us = link->board.micros() - link->status.time_us;
}

static void hde_check_declared_trips(hde_link *link, uint16_t elapsed) {
#if HDE_TRIPS
    const hde_trips trips = hde_board_trips(link);
    uint16_t channel = 0;
    const hde_verdict verdict =
        hde_check_trips(&trips, link->board.trip_states, link->board.observation, link->applied, elapsed, &channel);
    if (verdict == HDE_READING_STUCK) hde_trip(link, HDE_TRIP_READING_STUCK, channel);
    if (verdict == HDE_FEATURE_OUT_OF_RANGE) hde_trip(link, HDE_TRIP_FEATURE_OUT_OF_RANGE, channel);
#else
    (void)link;
    (void)elapsed;
#endif
}

void hde_check_readings(hde_link *link, uint16_t elapsed) {
    uint16_t i;
    for (i = 0; i < link->observations && link->status.state == HDE_ARMED; i++) {
        const float reading = link->board.observation[i];
        const hde_limits *limits = link->board.limits + i;
        if (!hde_is_finite(reading)) {
            hde_trip(link, HDE_TRIP_READING_NOT_FINITE, i);
        } else if (!hde_is_within(reading, hde_flash_float(&limits->low), hde_flash_float(&limits->high))) {
            hde_trip(link, HDE_TRIP_READING_OUT_OF_LIMITS, i);
        }
    }
    if (link->status.state == HDE_ARMED) hde_check_declared_trips(link, elapsed);
}

/* The arm input acts only when it comes on after being off, so one left on never arms after a boot or a trip. */
void hde_check_inputs(hde_link *link) {
    const uint8_t inputs = link->board.inputs(), state = link->status.state;
    const uint8_t is_live = !link->in_hil && (state == HDE_ARMED || state == HDE_PAUSED);
    if (is_live && (inputs & HDE_STOP_INPUT)) {
        hde_trip(link, HDE_TRIP_STOP_INPUT, 0);
    } else if (!link->has_policy) {
        return;
    } else if (inputs & HDE_ARM_INPUT) {
        if (link->may_arm) hde_arm(link);
        link->may_arm = 0;
        link->arm_input_on_at = link->now;
    } else if (is_live) {
        hde_go_safe(link, HDE_DISARMED);
    } else if (link->now - link->arm_input_on_at >= HDE_ARM_INPUT_OFF_US) {
        link->may_arm = 1;
    }
}
