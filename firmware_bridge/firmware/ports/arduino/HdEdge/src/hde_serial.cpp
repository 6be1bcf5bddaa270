/* The link over any core's Serial. The loop must never wait for it, whether or not a host is listening. */
#include "hde_serial.h"

#include "HdEdge.h"

#ifndef HDE_DRIVES_UART

#ifndef HDE_SERIAL
#define HDE_SERIAL Serial
#if defined(__MBED__) && defined(SERIAL_CDC) && !defined(RPC_SERIAL)
#define HDE_MBED_USB
#include <USB/PluggableUSBSerial.h>
#elif defined(USE_TINYUSB)
#define HDE_TINYUSB
#include <Adafruit_TinyUSB.h> /* on some cores, Serial is in this library */
#endif
#endif

void hde_serial_begin() { HDE_SERIAL.begin(HDE_LINE_BAUD); }

void hde_serial_restore_rate() {
#ifdef ARDUINO_ARCH_RENESAS
    HDE_SERIAL.end(); /* its begin() never returns if the port does not open */
#endif
    hde_serial_begin();
}

int hde_port_read(void) { return HDE_SERIAL.read(); }

#ifdef HDE_MBED_USB

/* Its Serial reports no room, and its write() waits for as long as a host that has the port open does not read. */
uint16_t hde_port_write(const uint8_t *bytes, uint16_t count) {
    uint32_t taken = 0;
    _SerialUSB.send_nb(const_cast<uint8_t *>(bytes), count, &taken);
    return taken;
}

#else

/* What the line carries in a quarter of a millisecond, and so the most that a write which blocks is given at once. */
static const int BLOCKING_BYTES = HDE_LINE_BAUD / 40000 + 1;

/* Of each pair, the first is chosen if the port has its method. */
template <typename Port>
static auto room_in(Port &port, int) -> decltype(int(port.availableForWrite())) {
    return port.availableForWrite();
}

template <typename Port>
static int room_in(Port &, long) {
    return 0;
}

/* A USB port may hold a short packet back for more. flush() is no general remedy: most cores' waits for the host. */
template <typename Port>
static auto send_held_bytes(Port &port, int) -> decltype(void(port.send_now())) {
    port.send_now(); /* Teensy */
}

template <typename Port>
static void send_held_bytes(Port &port, long) {
#ifdef HDE_TINYUSB
    port.flush();
#endif
    (void)port;
}

uint16_t hde_port_write(const uint8_t *bytes, uint16_t count) {
    /* Some cores always report no room. The first write answers a host, so by then any other has room to report. */
    static bool reports_room;
    int room = room_in(HDE_SERIAL, 0);
    if (room > 0) reports_room = true;
    if (!reports_room) room = BLOCKING_BYTES;
    if (room <= 0) return 0;

    const size_t offered = static_cast<unsigned>(room) < count ? room : count;
    const size_t taken = HDE_SERIAL.write(bytes, offered);
    if (taken > offered) return 0; /* a failure's -1 */
    if (taken == count) send_held_bytes(HDE_SERIAL, 0);
    return taken;
}

#endif
#endif
