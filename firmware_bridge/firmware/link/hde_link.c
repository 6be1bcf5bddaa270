/* The board's loop. Times are only ever subtracted, so the clock may wrap. */
#include "hde_link_parts.h"

#define HDE_IDLE_PERIOD_US 10000UL /* how often a board with no control period samples */
#define HDE_LONGEST_SLEEP_US 1000  /* keeps the inputs and the timeout under watch */
#define HDE_TICK_SLACK_PARTS 8     /* a sample is on time within this part of a period */

void hde_link_start(hde_link *link) {
    const hde_board *board = &link->board;
    link->observations = hde_u16(HDE_IN_FLASH, board->interface);
    link->actions = hde_u16(HDE_IN_FLASH, board->interface + 2);
    link->period_us = hde_u32(HDE_IN_FLASH, board->interface + 4);
    if (!link->period_us) link->period_us = HDE_IDLE_PERIOD_US;
    link->applied = board->observation + link->observations;
    link->action = link->applied + link->actions;
    link->reader.buffer = board->received;
    link->reader.capacity =
        (uint16_t)HDE_RECEIVED_BYTES(link->observations + hde_board_set_points(link), link->actions);
    link->writer.buffer = board->sending;
    hde_start_safe(link);
    if (board->policy) hde_use_flashed_policy(link);
    if (link->has_policy) hde_rest_set_points(link);
    link->due = link->arm_input_on_at = board->micros();
}

/* The nearest whole number, and at least 1. */
static uint16_t hde_periods_since_sample(const hde_link *link) {
    const uint32_t period_us = link->period_us;
    uint32_t gap = link->now - link->status.time_us;
    uint16_t periods = 1;
    if (link->board.lockstep) return 1;
    for (; (int32_t)gap >= (int32_t)(period_us + period_us / 2) && periods < UINT16_MAX; gap -= period_us) periods++;
    return periods;
}

static void hde_tick(hde_link *link) {
    const uint16_t elapsed = hde_periods_since_sample(link);
    if (link->awaits_command) link->status.missed++;
    link->step_is_due = 0;
    link->sample_number++;
    link->status.time_us = link->board.micros();
    memset(link->board.observation, 0xFF, 4u * link->observations); /* NaN */
    link->board.sense(link->board.observation);
    if (link->status.state != HDE_ARMED) hde_apply_safe_action(link);
    hde_find_servos(link);
    hde_check_readings(link, elapsed);
    hde_steer(link, elapsed);
    if (link->status.state == HDE_ARMED) {
        if (link->has_policy) {
            hde_run_policy(link, elapsed);
        } else {
            link->awaits_command = link->owes_sample = 1;
        }
    }
    if (link->watched) link->owes_sample = 1;
}

/* After an overrun the ticks that passed are skipped, so there is never a burst. */
static void hde_keep_time(hde_link *link) {
    const uint8_t is_armed = link->status.state == HDE_ARMED && !link->in_hil;
    uint32_t late = link->now - link->due;
    if (is_armed && link->board.lockstep) {
        link->due = link->now + link->period_us;
        link->status.lateness_us = 0;
        if (link->step_is_due) hde_tick(link);
        return;
    }
    if ((int32_t)late < 0) return;
    link->status.lateness_us = late > UINT16_MAX ? UINT16_MAX : (uint16_t)late;
    for (; late >= link->period_us; late -= link->period_us) link->status.missed += is_armed;
    link->due = link->now - late + link->period_us;
    if (is_armed && late > link->period_us / HDE_TICK_SLACK_PARTS && hde_policy_measures_time(link)) {
        /* Time counts in whole periods, so a sample between two ticks would give a wrong velocity, and so would the
         * next. Wait for the next tick. If that is late too, take the sample and move the grid to it. */
        if (!link->has_waited) {
            link->has_waited = 1;
            link->status.missed++;
            return;
        }
        link->due = link->now + link->period_us;
    }
    link->has_waited = 0;
    if (!link->in_hil) hde_tick(link);
}

static void hde_check_silence(hde_link *link) {
    const uint32_t silence = link->now - link->heard_at;
    if (link->status.state == HDE_ARMED && (link->in_hil || !link->has_policy) && silence >= link->timeout_us) {
        link->status.latency_us = silence;
        hde_trip(link, HDE_TRIP_SILENCE, 0);
    }
}

/* Takes at most one frame, so that no flood of bytes can starve the loop. Returns whether more may be waiting. */
static uint8_t hde_listen(hde_link *link) {
    uint16_t budget;
    for (budget = link->reader.capacity; budget; budget--) {
        const int byte = link->board.read();
        int16_t size;
        if (byte < 0) return 0;
        size = hde_frame_read(&link->reader, (uint8_t)byte);
        if (size == HDE_FRAME_DAMAGED) link->status.rejected++;
        if (size > 0) {
            link->now = link->board.micros();
            hde_receive(link, (uint16_t)size);
            break;
        }
    }
    return 1;
}

/* Returns whether there is more to send. */
static uint8_t hde_speak(hde_link *link) {
    if (link->sent == link->writer.size) hde_compose(link);
    if (link->sent == link->writer.size) return 0;
    link->sent += link->board.write(link->writer.buffer + link->sent, (uint16_t)(link->writer.size - link->sent));
    return link->sent < link->writer.size || link->owes_sample;
}

uint16_t hde_link_poll(hde_link *link) {
    uint8_t is_busy;
    int32_t idle;
    link->now = link->board.micros();
    hde_check_silence(link);
    hde_check_inputs(link);
    is_busy = hde_listen(link);
    hde_keep_time(link);
    if (hde_speak(link) || is_busy) return 0;
    idle = (int32_t)(link->due - link->now);
    return idle > HDE_LONGEST_SLEEP_US ? HDE_LONGEST_SLEEP_US : (uint16_t)idle;
}
