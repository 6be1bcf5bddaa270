/* What the parts of the link share. Not for use outside them. */
#ifndef HDE_LINK_PARTS_H
#define HDE_LINK_PARTS_H

#include <string.h>

#include "hde_bytes.h"
#include "hde_link.h"

#ifdef __AVR__
#define hde_copy_from_flash memcpy_P
#define hde_flash_float pgm_read_float
#define hde_flash_u32 pgm_read_dword
#define hde_compare_with_flash memcmp_P
#else
#define hde_copy_from_flash memcpy
#define hde_flash_float(at) (*(at))
#define hde_flash_u32(at) (*(at))
#define hde_compare_with_flash memcmp
#endif

typedef char hde_layout_check[sizeof(hde_link_status) == HDE_STATUS_BYTES && sizeof(hde_motor) == 12 ? 1 : -1];

enum {
    HDE_HELLO = 1,
    HDE_DESCRIBE,
    HDE_PING,
    HDE_WATCH,
    HDE_ARM,
    HDE_PAUSE,
    HDE_RESUME,
    HDE_DISARM,
    HDE_BEGIN_HIL,
    HDE_STEP,
    HDE_UPLOAD,
    HDE_ACTIVATE,
    HDE_COMMAND,
    HDE_STEER,
    HDE_LIST_SET_POINTS,
    HDE_HANG,
    HDE_REPLY = 0x80,
    HDE_SAMPLE,
    HDE_STRANGER
};

enum {
    HDE_DONE,
    HDE_BAD_REQUEST,
    HDE_WRONG_STATE,
    HDE_WRONG_WIRING,
    HDE_NO_SAFE_ACTION,
    HDE_STOP_IS_ON,
    HDE_NO_PERIOD,
    HDE_DOES_NOT_FIT,
    HDE_OTHER_INTERFACE,
    HDE_POLICY_REFUSED = 0x40 /* plus an hde_status */
};

/* hde_safety.c: the states, and all that reaches a motor. */
void hde_start_safe(hde_link *link);
void hde_go_safe(hde_link *link, uint8_t state);
void hde_trip(hde_link *link, uint8_t reason, uint16_t channel);
void hde_begin_episode(hde_link *link, uint32_t timeout_us);
uint8_t hde_arm(hde_link *link);
void hde_apply_safe_action(hde_link *link);
void hde_apply_action(hde_link *link);
void hde_find_servos(hde_link *link);
void hde_check_readings(hde_link *link, uint16_t elapsed);
void hde_check_inputs(hde_link *link);

/* hde_onboard.c: the policy on the board. */
void hde_use_flashed_policy(hde_link *link);
void hde_run_policy(hde_link *link, uint16_t elapsed);
uint8_t hde_policy_measures_time(const hde_link *link);
uint8_t hde_serve_policy_request(hde_link *link, const uint8_t *payload, uint16_t size);

/* hde_steering.c: its set-points. */
#if HDE_SET_POINTS
#define hde_board_set_points(link) ((link)->board.set_point_count)
#define hde_policy_input(link) \
    (hde_board_set_points(link) ? (link)->board.steered_observation : (link)->board.observation)
void hde_rest_set_points(hde_link *link);
uint8_t hde_take_set_points(hde_link *link, const uint8_t *payload, uint16_t size);
void hde_steer(hde_link *link, uint16_t elapsed); /* fills hde_policy_input from the latest readings */
#else
#define hde_board_set_points(link) 0
#define hde_policy_input(link) ((link)->board.observation)
#define hde_rest_set_points(link) ((void)0)
#define hde_take_set_points(link, payload, size) HDE_BAD_REQUEST
#define hde_steer(link, elapsed) ((void)0)
#endif

/* hde_messages.c */
void hde_receive(hde_link *link, uint16_t size);
void hde_compose(hde_link *link);

#endif
