/* The board's states, and the only code that calls the motor callback. */
#include "hde_link_parts.h"

#define HDE_ARM_INPUT_OFF_US 50000UL /* longer than a contact bounces */

/* Returns the motor with HDE_SAFE_UNDECLARED as its mode if its declaration cannot be used. */
static void hde_read_motor(const hde_link *link, uint16_t index, hde_motor *motor, hde_limits *bounds) {
    const uint8_t *record = link->board.interface + HDE_INTERFACE_HEADER_BYTES + index * HDE_ACTION_RECORD_BYTES;
    hde_copy_from_flash(motor, link->board.motors + index, sizeof *motor);
    hde_copy_from_flash(bounds, record, sizeof *bounds);
    if (motor->safe_mode > HDE_SAFE_OFF || !(bounds->low <= motor->safe_value && motor->safe_value <= bounds->high)) {
        motor->safe_mode = HDE_SAFE_UNDECLARED;
    }
    if (hde_u8(HDE_IN_FLASH, record + HDE_ACTION_RECORD_BYTES - 1)) motor->slew = 0; /* choices have no order */
}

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
        hde_copy_from_flash(link->applied + i, &link->board.motors[i].safe_value, sizeof(float));
    }
    hde_apply_safe_action(link);
}

void hde_go_safe(hde_link *link, uint8_t state) {
    if (link->status.state != HDE_TRIPPED) link->status.state = state;
    link->awaits_command = link->step_is_due = 0;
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
    if (link->has_policy) hde_reset(&link->policy, link->work);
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
    for (i = 0; i < link->actions; i++) {
        float value = link->action[i], *applied = link->applied + i;
        hde_read_motor(link, i, &motor, &bounds);
        if (motor.slew > 0) value = hde_within(value, *applied - motor.slew, *applied + motor.slew);
        *applied = hde_within(value, bounds.low, bounds.high);
        link->board.drive(i, *applied, 1);
    }
    link->status.latency_us = link->board.micros() - link->status.time_us;
}

void hde_check_readings(hde_link *link) {
    hde_limits limits;
    uint16_t i;
    for (i = 0; i < link->observations && link->status.state == HDE_ARMED; i++) {
        const float reading = link->board.observation[i];
        hde_copy_from_flash(&limits, link->board.limits + i, sizeof limits);
        if (!hde_is_finite(reading)) {
            hde_trip(link, HDE_TRIP_READING_NOT_FINITE, i);
        } else if (!(limits.low <= reading && reading <= limits.high)) {
            hde_trip(link, HDE_TRIP_READING_OUT_OF_LIMITS, i);
        }
    }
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
