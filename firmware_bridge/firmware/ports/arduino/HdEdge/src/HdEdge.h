/* hdedge on any Arduino core. Your sensor and motor code goes in robot.cpp, beside this file. */
#ifndef HDEDGE_H
#define HDEDGE_H

#include <Arduino.h>

#include "hde_firmware.h"

namespace hdedge {

/* Call one of these from setup(). */
void beginPolicyOnBoard();
void beginPolicyOnHost();

/* Call this from loop(), and never wait there: the watchdog restarts a board that stalls for half a second.
 * If hde_watchdog.cpp has none for your core, start your own after begin, and feed it after poll. */
void poll();

/* HDE_DISARMED, HDE_ARMED, HDE_PAUSED or HDE_TRIPPED, for a lamp. */
uint8_t state();

}  // namespace hdedge

#endif
