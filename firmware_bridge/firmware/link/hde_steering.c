/* The set-points of a policy on the board. runtime/control/steering.py has the same rules for a policy on the host. */
#include "hde_link_parts.h"

#if HDE_SET_POINTS

#define HDE_STALE_US 500000UL

enum { HDE_FROM_NOBODY, HDE_FROM_ROBOT_FILE, HDE_FROM_LINK };

static void hde_refresh(hde_link *link, hde_set_point_state *state, float wanted, uint8_t source) {
    state->wanted = wanted;
    state->refreshed_at = link->now;
    state->source = source;
}

void hde_rest_set_points(hde_link *link) {
    uint8_t i;
    for (i = 0; i < link->board.set_point_count; i++) {
        link->board.set_point_states[i].value = hde_set_point_at(&link->policy, i).rest;
    }
}

uint8_t hde_take_set_points(hde_link *link, const uint8_t *payload, uint16_t size) {
    hde_set_point_state *state = link->board.set_point_states;
    if (!size || size != 4 * link->board.set_point_count) return HDE_BAD_REQUEST;
    for (; size; size -= 4, payload += 4, state++) {
        float wanted;
        memcpy(&wanted, payload, sizeof wanted);
        if (hde_is_finite(wanted)) {
            hde_refresh(link, state, wanted, HDE_FROM_LINK);
        } else if (state->source == HDE_FROM_LINK) {
            state->source = HDE_FROM_NOBODY; /* the host has waited its own half second */
        }
    }
    return HDE_DONE;
}

/* `offered` is the robot file's value, which counts only while the link has none. */
static void hde_advance(hde_link *link, uint8_t index, float offered, float seconds) {
    const hde_set_point declared = hde_set_point_at(&link->policy, index);
    hde_set_point_state *state = link->board.set_point_states + index;
    float target = declared.holds ? state->value : declared.rest;
    if (link->now - state->refreshed_at >= HDE_STALE_US) state->source = HDE_FROM_NOBODY;
    if (state->source != HDE_FROM_LINK && hde_is_finite(offered)) {
        hde_refresh(link, state, offered, HDE_FROM_ROBOT_FILE);
    }
    if (state->source != HDE_FROM_NOBODY) target = hde_within(state->wanted, declared.low, declared.high);
    if (declared.rate > 0) {
        const float stride = declared.rate * seconds;
        target = hde_within(target, state->value - stride, state->value + stride);
    }
    state->value = target;
}

void hde_steer(hde_link *link, uint16_t elapsed) {
    const hde_board *board = &link->board;
    const uint8_t count = board->set_point_count;
    const uint16_t sensors = link->policy.sensors;
    float *set_points;
    uint8_t i;
    if (!count || !link->has_policy) return;
    set_points = board->steered_observation + sensors;
    memset(set_points, 0xFF, 4u * count); /* NaN */
    if (board->steer) board->steer(set_points);
    for (i = 0; i < count; i++) {
        hde_advance(link, i, set_points[i], (float)link->period_us * 1e-6f * (float)elapsed);
        set_points[i] = board->set_point_states[i].value;
    }
    /* The action of a base outside the policy comes with the readings, and goes after the set-points. */
    memcpy(board->steered_observation, board->observation, 4u * sensors);
    memcpy(set_points + count, board->observation + sensors, 4u * (size_t)(link->observations - sensors));
}

#endif
