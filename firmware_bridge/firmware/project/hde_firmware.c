#include "hde_firmware.h"

#include "hde_policy_data.h"

#if defined(HDE_TRIP_COUNT) && !HDE_TRIPS
#error "This policy has trips, so its firmware cannot be built with HDE_TRIPS=0."
#endif

#if HDE_SET_POINT_COUNT && !HDE_SET_POINTS
#error "This policy has set-points, so its firmware cannot be built with HDE_SET_POINTS=0."
#endif

static hde_link link;

#if HDE_SET_POINT_COUNT
/* The robot file's own takes its place. */
__attribute__((weak)) void robot_steer(float *set_points) { (void)set_points; }
#endif

static hde_link *hde_start(const uint8_t *interface) {
    static float numbers[HDE_OBSERVATIONS + 2 * HDE_ACTIONS];
    static uint8_t received[HDE_RECEIVED_BYTES(HDE_OBSERVATIONS + HDE_SET_POINT_COUNT, HDE_ACTIONS)];
    static uint8_t sending[HDE_SENDING_BYTES(HDE_OBSERVATIONS + HDE_SET_POINT_COUNT, HDE_ACTIONS)];
    hde_board *board = &link.board;
    board->micros = hde_port_micros;
    board->read = hde_port_read;
    board->write = hde_port_write;
    board->inputs = robot_inputs;
    board->sense = robot_sense;
    board->drive = robot_drive;
    board->observation = numbers;
    board->received = received;
    board->sending = sending;
    board->motors = robot_motors;
    board->limits = robot_limits;
    board->interface = interface;
    board->interface_size = sizeof hde_interface_section;
    board->timeout_us = robot_timeout_us;
    board->baud = HDE_BAUD;
#ifdef HDE_SERVO_READINGS
    {
        static const uint16_t servos[HDE_ACTIONS] HDE_FLASH = HDE_SERVO_READINGS;
        board->servos = servos;
    }
#endif
#ifdef HDE_TRIP_COUNT
    {
        static hde_trip_state trip_states[HDE_TRIP_COUNT];
        board->trip_states = trip_states;
        board->trip_count = HDE_TRIP_COUNT;
    }
#endif
    robot_begin();
    hde_link_start(&link);
    return &link;
}

hde_link *hde_start_policy_on_board(void) {
    static int16_t policy_ram[HDE_POLICY_RAM_BYTES / 2];
    hde_give_flashed_policy(&link.board);
    link.board.policy_ram = policy_ram;
    link.board.policy_ram_bytes = sizeof policy_ram;
#ifdef HDE_TRIP_COUNT
    link.board.trips = link.board.policy + HDE_TRIPS_AT;
#endif
#if HDE_SET_POINT_COUNT
    {
        static hde_set_point_state set_point_states[HDE_SET_POINT_COUNT];
        static float steered_observation[HDE_OBSERVATIONS + HDE_SET_POINT_COUNT];
        link.board.set_point_count = HDE_SET_POINT_COUNT;
        link.board.set_point_states = set_point_states;
        link.board.steered_observation = steered_observation;
        link.board.steer = robot_steer;
        link.board.set_point_section = link.board.policy + HDE_SET_POINT_SECTION_AT;
        link.board.set_point_section_size = HDE_SET_POINT_SECTION_BYTES;
    }
#endif
    return hde_start(link.board.policy + HDE_INTERFACE_AT);
}

hde_link *hde_start_policy_on_host(void) {
#ifdef HDE_TRIP_COUNT
    link.board.trips = hde_trip_section;
#endif
    return hde_start(hde_interface_section);
}
