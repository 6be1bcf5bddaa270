/* Any sequence of bytes, sound frames, inputs, readings and jumps of the clock. The motors must stay safe, and
 * the set-points in range.
 *
 * The input is a byte that chooses the board, and then records of an operation, a length, and that many bytes.
 */
#include "hde_config.h"
#include "virtual_board.c"

#include "hde_policy_data.h"

enum { RAW_BYTES, SOUND_FRAME, TIME, INPUTS, READINGS, ROBOT_FILE_STEERS, OPERATIONS };

static const hde_motor motors[] = {{HDE_SAFE_VALUE, 0.25f, 0}, {HDE_SAFE_OFF, 0, 0.5f}};
static const hde_limits limits[] = {{-1, 1}, HDE_NO_LIMITS};

static void nothing(void) {}

static void send_frame(const uint8_t *content, uint8_t size) {
    uint8_t buffer[HDE_WRITER_BYTES(255)];
    hde_frame_writer writer = {buffer, 0, 0, 0};
    hde_frame_begin(&writer);
    hde_frame_add(&writer, content, size);
    hde_frame_end(&writer);
    virtual_poll(buffer, writer.size);
}

static void check(const hde_link_status *status) {
    const int may_move = status->state == HDE_ARMED && !link.in_hil;
    if (!(virtual_motors[0] >= -1 && virtual_motors[0] <= 1)) abort();
    if (!(virtual_motors[1] >= -1 && virtual_motors[1] <= 1)) abort();
    if (!may_move && (virtual_motors[0] != 0.25f || virtual_powered[1])) abort();
    for (uint8_t i = 0; i < link.board.set_point_count; i++) {
        const float value = link.board.set_point_states[i].value;
        if (!(value >= -1 && value <= 1)) abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *const end = data + size;
    const hde_link_status *status;
    if (!size) return 0;
    virtual_time_us = 0xFFFF0000;
    virtual_inputs = 0;
    memset(virtual_readings, 0, 8);
    memset(virtual_steering, 0xFF, 8);
#if HDE_SET_POINT_COUNT
    virtual_set_point_count = HDE_SET_POINT_COUNT;
    virtual_set_point_section = hde_policy_file + HDE_SET_POINT_SECTION_AT;
    virtual_set_point_section_size = HDE_SET_POINT_SECTION_BYTES;
#endif
    status = virtual_boot(hde_interface_section, sizeof hde_interface_section, motors, limits,
                          *data & 1 ? hde_policy_file : NULL, sizeof hde_policy_file, 640, 100000, 0, *data & 2,
                          nothing);
    for (data++; end - data >= 2 && end - data - 2 >= data[1]; data += 2 + data[1]) {
        const uint8_t operation = data[0] % OPERATIONS, length = data[1], *bytes = data + 2;
        virtual_sent_size = 0;
        if (operation == RAW_BYTES) virtual_poll(bytes, length);
        if (operation == SOUND_FRAME) send_frame(bytes, length);
        if (operation == TIME && length) virtual_time_us += 1000u * bytes[0];
        if (operation == INPUTS && length) virtual_inputs = bytes[0];
        if (operation == READINGS && length <= 8) memcpy(virtual_readings, bytes, length);
        if (operation == ROBOT_FILE_STEERS && length <= 8) memcpy(virtual_steering, bytes, length);
        virtual_poll(NULL, 0);
        check(status);
    }
    return 0;
}
