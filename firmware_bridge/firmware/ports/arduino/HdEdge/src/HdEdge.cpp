#include "HdEdge.h"

#include "hde_serial.h"
#include "hde_watchdog.h"

uint32_t hde_port_micros(void) { return micros(); }

namespace hdedge {

static hde_link *running;

static void begin(hde_link *(*start)(void)) {
    hde_watchdog_clear();
    hde_serial_begin(); /* first, since robot_begin may print */
    running = start();
    hde_serial_restore_rate();
    running->board.watchdog = hde_watchdog_start() ? HDE_WATCHDOG_RUNS : HDE_WATCHDOG_ABSENT;
}

void beginPolicyOnBoard() { begin(hde_start_policy_on_board); }

void beginPolicyOnHost() { begin(hde_start_policy_on_host); }

void poll() {
    hde_link_poll(running);
    hde_watchdog_feed();
}

uint8_t state() { return running->status.state; }

}  // namespace hdedge
