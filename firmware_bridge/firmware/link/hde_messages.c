/* What the board does with each frame from the host, and what it sends back. */
#include "hde_link_parts.h"

enum { HDE_RUNS_POLICY = 1, HDE_IN_LOCKSTEP = 2, HDE_TAKES_SET_POINTS = 4 };
enum { HDE_WATCH_SET_POINTS = 2 }; /* earlier hosts take only samples without them */

/* Frames are read and written from `unused + 1`, which leaves the numbers aligned. */
typedef struct {
    uint8_t unused, type;
    uint16_t number;
    uint32_t connection;
} hde_header;

typedef struct {
    uint8_t version, flags;
    uint16_t largest_payload;
    uint32_t interface_size, policy_checksum, policy_ram_bytes, timeout_us, baud;
} hde_greeting;

static void hde_begin_message(hde_link *link, uint8_t type, uint16_t number, const uint32_t *connection) {
    hde_frame_begin(&link->writer);
    hde_frame_add(&link->writer, &type, sizeof type);
    hde_frame_add(&link->writer, &number, sizeof number);
    hde_frame_add(&link->writer, connection, sizeof *connection);
    hde_frame_add(&link->writer, &link->status, sizeof link->status);
    link->sent = 0;
}

static void hde_add_greeting(hde_link *link) {
    hde_greeting greeting;
    greeting.version = HDE_PROTOCOL_VERSION;
    greeting.flags = link->board.policy ? HDE_RUNS_POLICY : 0;
    if (link->board.lockstep) greeting.flags |= HDE_IN_LOCKSTEP;
    if (hde_board_set_points(link)) greeting.flags |= HDE_TAKES_SET_POINTS;
    greeting.flags |= link->board.watchdog;
    greeting.largest_payload = (uint16_t)(link->reader.capacity - HDE_READER_BYTES(HDE_HEADER_BYTES));
    greeting.interface_size = (uint32_t)link->board.interface_size;
    greeting.policy_checksum = link->policy.checksum;
    greeting.policy_ram_bytes = (uint32_t)link->board.policy_ram_bytes;
    greeting.timeout_us = link->board.timeout_us;
    greeting.baud = link->board.baud;
    hde_frame_add(&link->writer, &greeting, sizeof greeting);
}

static void hde_add_chunk(hde_link *link, const uint8_t *part, size_t at, size_t size) {
    uint8_t count;
    for (count = 0; count < HDE_CHUNK_BYTES && at < size; count++, at++) {
        const uint8_t byte = hde_u8(HDE_IN_FLASH, part + at);
        hde_frame_add(&link->writer, &byte, 1);
    }
}

/* The description is the interface, followed by the motors. */
static void hde_add_description(hde_link *link) {
    const uint8_t *part = link->board.interface;
    size_t at = link->describe_at, size = link->board.interface_size;
    if (at >= size) {
        at -= size;
        part = (const uint8_t *)link->board.motors;
        size = link->actions * sizeof(hde_motor);
    }
    hde_add_chunk(link, part, at, size);
}

static void hde_add_sample(hde_link *link) {
    /* `applied` follows the observation. */
    hde_frame_add(&link->writer, link->board.observation, (uint16_t)(4 * (link->observations + link->actions)));
#if HDE_SET_POINTS
    if (link->watched == HDE_WATCH_SET_POINTS) {
        uint8_t i;
        for (i = 0; i < link->board.set_point_count; i++) {
            hde_frame_add(&link->writer, &link->board.set_point_states[i].value, sizeof(float));
        }
    }
#endif
}

/* Frames are made only when the line is free, so a slow line drops samples and never holds up the loop. */
void hde_compose(hde_link *link) {
    if (link->owes_reply) {
        link->owes_reply = 0;
        hde_begin_message(link, HDE_REPLY, link->request_number, &link->connection);
        if (link->request == HDE_HELLO) hde_add_greeting(link);
        if (link->request == HDE_DESCRIBE) hde_add_description(link);
        if (link->request == HDE_STEP) hde_frame_add(&link->writer, link->action, (uint16_t)(4 * link->actions));
#if HDE_SET_POINTS
        if (link->request == HDE_LIST_SET_POINTS) {
            hde_add_chunk(link, link->board.set_point_section, link->describe_at, link->board.set_point_section_size);
        }
#endif
    } else if (link->owes_sample) {
        link->owes_sample = 0;
        hde_begin_message(link, HDE_SAMPLE, link->sample_number, &link->connection);
        hde_add_sample(link);
    } else {
        return;
    }
    hde_frame_end(&link->writer);
}

static void hde_disarm(hde_link *link) {
    if (link->in_hil) { /* a trip in HIL was the test's, not the robot's */
        link->status.state = HDE_DISARMED;
        link->status.trip = HDE_TRIP_NONE;
    }
    link->in_hil = 0;
    hde_go_safe(link, HDE_DISARMED);
}

static uint8_t hde_serve(hde_link *link, const uint8_t *payload, uint16_t size) {
    const uint8_t request = link->request, state = link->status.state;
    if (request == HDE_HELLO) return HDE_DONE;
    if (request >= HDE_BEGIN_HIL && request <= HDE_ACTIVATE) return hde_serve_policy_request(link, payload, size);
    if (request == HDE_STEER) return hde_take_set_points(link, payload, size);
    if ((request == HDE_DESCRIBE || (request == HDE_LIST_SET_POINTS && hde_board_set_points(link))) && size == 4) {
        uint32_t offset;
        memcpy(&offset, payload, sizeof offset);
        link->describe_at = (size_t)offset;
    } else if (request == HDE_WATCH && size == 1) {
        link->watched = payload[0];
    } else if (size) {
        return HDE_BAD_REQUEST;
    } else if (request == HDE_PING) {
        if (link->board.lockstep && link->awaits_command) link->owes_sample = 1; /* no later sample will come */
    } else if (request == HDE_DISARM) {
        hde_disarm(link);
    } else if (request == HDE_HANG && link->board.watchdog == HDE_WATCHDOG_RUNS) {
        if (!link->in_hil) return HDE_WRONG_STATE; /* only in HIL do the motors keep their safe action */
        for (;;) {}                                /* until the watchdog restarts the board */
    } else if (request < HDE_ARM || request > HDE_RESUME) {
        return HDE_BAD_REQUEST;
    } else if (link->board.policy) {
        return HDE_WRONG_WIRING;
    } else if (request == HDE_PAUSE) {
        if (state != HDE_ARMED && state != HDE_PAUSED) return HDE_WRONG_STATE;
        hde_go_safe(link, HDE_PAUSED);
    } else {
        return request == HDE_ARM || state == HDE_PAUSED ? hde_arm(link) : HDE_WRONG_STATE;
    }
    return HDE_DONE;
}

/* Only the first answer to the latest sample counts, and only within its period. */
static void hde_take_command(hde_link *link, uint16_t number, const uint8_t *payload, uint16_t size) {
    const uint8_t expired = !link->board.lockstep && link->now - link->status.time_us >= link->period_us;
    if (!link->awaits_command || number != link->sample_number || size != 4 * link->actions || expired) {
        link->status.rejected++;
        return;
    }
    link->awaits_command = 0;
    link->step_is_due = 1;
    link->heard_at = link->now;
    memcpy(link->action, payload, size);
    hde_apply_action(link);
}

/* A board that runs alone goes on running, so that a host can attach to log it. */
static void hde_connect(hde_link *link, const hde_header *header) {
    if (link->status.state == HDE_ARMED && !link->board.policy) hde_trip(link, HDE_TRIP_NEW_HOST, 0);
    if (link->in_hil || !link->board.policy) hde_disarm(link);
    link->connection = header->connection;
    link->request_number = (uint16_t)(header->number - 1);
    link->watched = link->owes_sample = 0;
}

void hde_receive(hde_link *link, uint16_t size) {
    const uint8_t *payload = link->reader.buffer + HDE_HEADER_BYTES;
    hde_header header;
    int16_t lead;
    if (size < HDE_HEADER_BYTES) return;
    memcpy((uint8_t *)&header + 1, link->reader.buffer, HDE_HEADER_BYTES);
    size = (uint16_t)(size - HDE_HEADER_BYTES);
    if (header.type >= HDE_REPLY || !header.connection) return; /* an echo of the board's own frame */
    if (header.connection != link->connection) {
        if (header.type != HDE_HELLO) {
            if (link->sent < link->writer.size) return;
            hde_begin_message(link, HDE_STRANGER, header.number, &header.connection);
            hde_frame_add(&link->writer, &link->connection, sizeof link->connection);
            hde_frame_end(&link->writer);
            return;
        }
        hde_connect(link, &header);
    }
    if (header.type == HDE_COMMAND) {
        hde_take_command(link, header.number, payload, size);
        return;
    }
    lead = (int16_t)(header.number - link->request_number);
    if (lead < 0) {
        link->status.rejected++;
        return;
    }
    if (lead > 0) { /* a repeated request is answered again, but not carried out again */
        link->request_number = header.number;
        link->request = header.type;
        link->status.result = hde_serve(link, payload, size);
    }
    link->owes_reply = 1;
}
