#include "hde_firmware.h"

#include "hde_policy_data.h"

#if defined(HDE_TRIP_COUNT) && !HDE_TRIPS
#error "This policy has trips, so its firmware cannot be built with HDE_TRIPS=0."
#endif

static hde_link link;

static hde_link *hde_start(const uint8_t *interface) {
    static float numbers[HDE_OBSERVATIONS + 2 * HDE_ACTIONS];
    static uint8_t received[HDE_RECEIVED_BYTES(HDE_OBSERVATIONS, HDE_ACTIONS)];
    static uint8_t sending[HDE_SENDING_BYTES(HDE_OBSERVATIONS, HDE_ACTIONS)];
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
    link.board.policy = hde_policy_file;
    link.board.policy_size = sizeof hde_policy_file;
    link.board.policy_ram = policy_ram;
    link.board.policy_ram_bytes = sizeof policy_ram;
#ifdef HDE_TRIP_COUNT
    link.board.trips = hde_policy_file + HDE_TRIPS_AT;
#endif
    return hde_start(hde_policy_file + HDE_INTERFACE_AT);
}

hde_link *hde_start_policy_on_host(void) {
#ifdef HDE_TRIP_COUNT
    link.board.trips = hde_trip_section;
#endif
    return hde_start(hde_interface_section);
}
