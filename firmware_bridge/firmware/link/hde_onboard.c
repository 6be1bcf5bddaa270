/* The policy on the board: loading it, running it, replacing it with an upload, and answering a HIL test. */
#include "hde_link_parts.h"

/* The board checks its own trips, whichever policy runs. So a policy that has others would lose them. */
static uint8_t hde_has_other_trips(const hde_link *link) {
#if HDE_TRIPS && HDE_TAKES_ANY_POLICY
    const hde_trips *trips = &link->policy.trips;
    size_t at;
    if (trips->count && trips->count != link->board.trip_count) return 1;
    for (at = 0; at < (size_t)trips->count * HDE_TRIP_RECORD_BYTES; at++) {
        if (hde_u8(trips->memory, trips->records + at) != hde_u8(HDE_IN_FLASH, link->board.trips + at)) return 1;
    }
#endif
    (void)link;
    return 0;
}

/* The board's buffers are sized for its own set-points, and the robot file counts on their order and units. */
static uint8_t hde_has_other_set_points(const hde_link *link) {
#if HDE_SET_POINTS
    const hde_policy *policy = &link->policy;
    const size_t size = link->board.set_point_section_size;
    if (policy->set_points != link->board.set_point_count) return 1;
    if (HDE_TAKES_ANY_POLICY && policy->set_points && policy->memory == HDE_IN_RAM) {
        const uint8_t *section = policy->set_point_records - HDE_SET_POINT_HEADER_BYTES;
        if (size > (size_t)(policy->file + policy->size - section)) return 1;
        return hde_compare_with_flash(section, link->board.set_point_section, size) != 0;
    }
#endif
    (void)link;
    return 0;
}

/* An uploaded file takes the first `file_bytes` of the policy's RAM, and the work area follows it. */
static uint8_t hde_use_policy(hde_link *link, const uint8_t *file, size_t size, size_t file_bytes) {
    hde_policy *policy = &link->policy;
    hde_status status = hde_load(policy, file, (uint32_t)size, file_bytes ? HDE_IN_RAM : HDE_IN_FLASH);
    if (status != HDE_OK) return (uint8_t)(HDE_POLICY_REFUSED + status);
    if (file_bytes && ((size_t)policy->interface_size != link->board.interface_size ||
                       hde_compare_with_flash(policy->interface, link->board.interface, link->board.interface_size))) {
        return HDE_OTHER_INTERFACE;
    }
    if (hde_has_other_trips(link) || hde_has_other_set_points(link)) return HDE_OTHER_INTERFACE;
    if (policy->work_size > (link->board.policy_ram_bytes - file_bytes) / 2) return HDE_DOES_NOT_FIT;
    if (HDE_TAKES_ANY_POLICY && !file_bytes) policy->step = link->board.policy_step;
    link->work = link->board.policy_ram + file_bytes / 2;
    status = hde_self_test(policy, link->work, hde_policy_input(link), link->action);
    return status == HDE_OK ? HDE_DONE : (uint8_t)(HDE_POLICY_REFUSED + status);
}

void hde_use_flashed_policy(hde_link *link) {
    link->has_policy = hde_use_policy(link, link->board.policy, link->board.policy_size, 0) == HDE_DONE;
    if (!link->has_policy) hde_trip(link, HDE_TRIP_BAD_POLICY, 0);
}

void hde_run_policy(hde_link *link, uint16_t elapsed) {
    if (hde_act_after(&link->policy, link->work, hde_policy_input(link), link->action, elapsed) != HDE_OK) {
        hde_trip(link, HDE_TRIP_READING_NOT_FINITE, 0);
        return;
    }
    hde_apply_action(link);
#if HDE_FEATURE_KINDS
    hde_acted(&link->policy, link->work, link->applied);
#endif
}

uint8_t hde_policy_measures_time(const hde_link *link) {
#if HDE_FEATURE_KINDS
    return link->has_policy && link->policy.measures_time;
#else
    (void)link;
    return 0;
#endif
}

static uint8_t hde_step(hde_link *link, const uint8_t *payload, uint16_t size) {
    uint32_t began;
    if (size != 4 * (link->observations + hde_board_set_points(link))) return HDE_BAD_REQUEST;
    if (!link->in_hil || link->status.state != HDE_ARMED) return HDE_WRONG_STATE;
    memcpy(hde_policy_input(link), payload, size);
    began = link->board.micros();
    if (hde_act(&link->policy, link->work, hde_policy_input(link), link->action) != HDE_OK) {
        hde_trip(link, HDE_TRIP_READING_NOT_FINITE, 0);
        return HDE_WRONG_STATE;
    }
    link->status.latency_us = link->board.micros() - began;
    link->heard_at = link->now;
    return HDE_DONE;
}

uint8_t hde_serve_policy_request(hde_link *link, const uint8_t *payload, uint16_t size) {
    uint8_t *ram = (uint8_t *)link->board.policy_ram, result;
    uint32_t number;
    if (!link->has_policy) return HDE_WRONG_WIRING;
    if (link->request == HDE_STEP) return hde_step(link, payload, size);
    if (size < sizeof number) return HDE_BAD_REQUEST;
    memcpy(&number, payload, sizeof number);
    size = (uint16_t)(size - sizeof number);
    if (link->status.state == HDE_ARMED && !(link->in_hil && link->request == HDE_BEGIN_HIL)) return HDE_WRONG_STATE;
    if (link->request == HDE_BEGIN_HIL) {
        link->in_hil = 1;
        hde_begin_episode(link, number);
        return HDE_DONE;
    }

    if (!HDE_TAKES_ANY_POLICY) return HDE_DOES_NOT_FIT;
    if (number > link->board.policy_ram_bytes || size > link->board.policy_ram_bytes - (size_t)number) {
        return HDE_DOES_NOT_FIT;
    }
    if (link->request == HDE_UPLOAD) {
        if (link->policy.memory == HDE_IN_RAM) hde_use_flashed_policy(link); /* its bytes are about to change */
        memcpy(ram + (size_t)number, payload + sizeof number, size);
        return HDE_DONE;
    }
    if (!number) return HDE_BAD_REQUEST;
    result = hde_use_policy(link, ram, (size_t)number, (size_t)number);
    if (result != HDE_DONE) hde_use_flashed_policy(link);
    return result;
}
