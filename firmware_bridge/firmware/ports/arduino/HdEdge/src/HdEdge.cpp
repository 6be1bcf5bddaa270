#include "HdEdge.h"

#include "hde_serial.h"

#ifdef __AVR__
#include <avr/wdt.h>
#endif

uint32_t hde_port_micros(void) { return micros(); }

namespace hdedge {

static hde_link *running;

static void begin(hde_link *(*start)(void)) {
#ifdef __AVR__
    MCUSR = 0; /* after a watchdog reset, the watchdog stays on until this is cleared */
    wdt_disable();
#endif
    hde_serial_begin();
    running = start();
#ifdef __AVR__
    wdt_enable(WDTO_500MS);
#endif
}

void beginPolicyOnBoard() { begin(hde_start_policy_on_board); }

void beginPolicyOnHost() { begin(hde_start_policy_on_host); }

void poll() {
    hde_link_poll(running);
#ifdef __AVR__
    wdt_reset();
#endif
}

uint8_t state() { return running->status.state; }

}  // namespace hdedge
