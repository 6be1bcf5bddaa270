#include "HdEdge.h"

#ifdef __AVR__
#include <avr/wdt.h>
#endif

/* The port must implement availableForWrite(), as hardware and USB serial ports do. */
#ifndef HDE_SERIAL
#define HDE_SERIAL Serial
#endif

uint32_t hde_port_micros(void) { return micros(); }

int hde_port_read(void) { return HDE_SERIAL.read(); }

uint16_t hde_port_write(const uint8_t *bytes, uint16_t count) {
    const int room = HDE_SERIAL.availableForWrite();
    if (room <= 0) return 0;
    return HDE_SERIAL.write(bytes, static_cast<unsigned>(room) < count ? room : count);
}

namespace hdedge {

static hde_link *running;

static void begin(hde_link *(*start)(void)) {
#ifdef __AVR__
    MCUSR = 0; /* after a watchdog reset, the watchdog stays on until this is cleared */
    wdt_disable();
#endif
    HDE_SERIAL.begin(HDE_BAUD);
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
