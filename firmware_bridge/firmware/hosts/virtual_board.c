/* The link as a shared library, with Python as its hardware. Each copy of the library is one board. */
#include <stdlib.h>
#include <string.h>

#include "hde_link.h"

static hde_link link;
static const uint8_t *arrived;
static size_t arrived_size;

/* Python reads and writes these. */
uint32_t virtual_time_us, virtual_sent_size, virtual_send_limit = 65536;
uint8_t virtual_inputs, virtual_sent[65536];
float virtual_readings[HDE_MAX_OBSERVATIONS], virtual_motors[HDE_MAX_ACTIONS];
uint8_t virtual_powered[HDE_MAX_ACTIONS];
uint32_t virtual_drive_calls;
static void (*before_sensing)(void);

/* Python sets these before a boot. They have the meanings of hde_board's servos, trips and trip_count. */
const uint16_t *virtual_servos;
const uint8_t *virtual_trips;
uint16_t virtual_trip_count;

/* Likewise, for a board with a policy. */
const uint8_t *virtual_set_point_section;
size_t virtual_set_point_section_size;
uint8_t virtual_set_point_count;

/* What the robot file would give for each set-point. */
float virtual_steering[HDE_MAX_SET_POINTS];

/* What the board last gave each motor. The address changes with each boot. */
float *virtual_applied(void) { return link.applied; }

static uint32_t micros(void) { return virtual_time_us; }

static uint8_t inputs(void) { return virtual_inputs; }

static int read_byte(void) {
    if (!arrived_size) return -1;
    arrived_size--;
    return *arrived++;
}

static uint16_t write_bytes(const uint8_t *bytes, uint16_t count) {
    const uint32_t room = virtual_send_limit > virtual_sent_size ? virtual_send_limit - virtual_sent_size : 0;
    if (count > room) count = (uint16_t)room;
    memcpy(virtual_sent + virtual_sent_size, bytes, count);
    virtual_sent_size += count;
    return count;
}

static void sense(float *observation) {
    before_sensing();
    memcpy(observation, virtual_readings, link.observations * sizeof(float));
}

static void steer(float *set_points) { memcpy(set_points, virtual_steering, virtual_set_point_count * sizeof(float)); }

static void drive(uint16_t motor, float value, uint8_t powered) {
    virtual_motors[motor] = value;
    virtual_powered[motor] = powered;
    virtual_drive_calls++;
}

/* Boots the board. What the pointers point to must outlive it. Each buffer has just the size that hde_link.h asks for,
 * so that a sanitizer sees any overrun. */
const hde_link_status *virtual_boot(const uint8_t *interface, size_t interface_size, const hde_motor *motors,
                                    const hde_limits *limits, const uint8_t *policy, size_t policy_size,
                                    size_t policy_ram_bytes, uint32_t timeout_us, uint32_t baud, uint8_t lockstep,
                                    void (*on_sample)(void)) {
    const size_t observations = interface[0] | interface[1] << 8, actions = interface[2] | interface[3] << 8;
    const uint8_t set_points = policy ? virtual_set_point_count : 0;
    hde_board *board = &link.board;
    free(board->observation);
    free(board->received);
    free(board->sending);
    free(board->policy_ram);
    free(board->trip_states);
    free(board->set_point_states);
    free(board->steered_observation);
    memset(&link, 0, sizeof link);
    *board = (hde_board){
        .micros = micros, .read = read_byte, .write = write_bytes, .inputs = inputs, .sense = sense, .drive = drive,
        .observation = calloc(observations + 2 * actions, sizeof(float)),
        .received = malloc(HDE_RECEIVED_BYTES(observations + set_points, actions)),
        .sending = malloc(HDE_SENDING_BYTES(observations + set_points, actions)),
        .motors = motors, .limits = limits, .interface = interface, .interface_size = interface_size,
        .policy = policy, .policy_size = policy_size,
        .policy_ram = malloc(policy_ram_bytes ? policy_ram_bytes : 1), .policy_ram_bytes = policy_ram_bytes,
        .timeout_us = timeout_us, .baud = baud, .lockstep = lockstep,
        .servos = virtual_servos, .trips = virtual_trips, .trip_count = virtual_trip_count,
        .trip_states = malloc(virtual_trip_count ? virtual_trip_count * sizeof(hde_trip_state) : 1),
        .set_point_count = set_points, .steer = steer,
        .set_point_states = calloc(set_points ? set_points : 1, sizeof(hde_set_point_state)),
        .steered_observation = calloc(observations + set_points, sizeof(float)),
        .set_point_section = virtual_set_point_section, .set_point_section_size = virtual_set_point_section_size,
    };
    if (!board->observation || !board->received || !board->sending || !board->policy_ram || !board->trip_states) {
        return NULL;
    }
    if (!board->set_point_states || !board->steered_observation) return NULL;
    before_sensing = on_sample;
    hde_link_start(&link);
    return &link.status;
}

/* Polls until the bytes are taken and all is sent that can be. Returns the microseconds until more is due. */
uint16_t virtual_poll(const uint8_t *bytes, size_t size) {
    uint32_t sent_before;
    uint16_t idle;
    arrived = bytes;
    arrived_size = size;
    do {
        sent_before = virtual_sent_size;
        idle = hde_link_poll(&link);
    } while (arrived_size || (!idle && virtual_sent_size != sent_before));
    return idle;
}
