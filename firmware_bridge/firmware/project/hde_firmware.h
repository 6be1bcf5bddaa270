/* Joins the link, the exported policy, the robot file and a board's port. */
#ifndef HDE_FIRMWARE_H
#define HDE_FIRMWARE_H

#include "hde_robot.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The port provides these. They have the meanings of hde_board's micros, read and write. */
uint32_t hde_port_micros(void);
int hde_port_read(void);
uint16_t hde_port_write(const uint8_t *bytes, uint16_t count);

/* From hde_flashed.c. */
void hde_give_flashed_policy(hde_board *board);

/* The port calls one of these, and then hde_link_poll on the result for ever. */
hde_link *hde_start_policy_on_board(void);
hde_link *hde_start_policy_on_host(void);

#ifdef __cplusplus
}
#endif

#endif
