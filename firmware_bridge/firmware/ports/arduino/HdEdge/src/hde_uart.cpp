/* The UART of an Uno, Nano or Mega, driven directly: Serial would take a kilobyte more of flash, and two buffers. */
#include "HdEdge.h"
#include "hde_serial.h"

#ifdef HDE_DRIVES_UART

/* Serial is in the firmware only if other code mentions it. It then has the UART's interrupts, and the link uses it. */
extern HardwareSerial Serial __attribute__((weak));
static Stream *volatile shared_port; /* volatile, or the compiler would call Serial's methods by their names */

/* It holds a whole command. Above 500,000 baud bytes come faster than the loop takes them, so it holds any frame. */
static const uint16_t FRAME_BYTES = HDE_RECEIVED_BYTES(HDE_OBSERVATIONS + HDE_SET_POINT_COUNT, HDE_ACTIONS);
static const uint8_t QUEUE_BYTES = HDE_ACTIONS <= 4 && HDE_BAUD <= 500000 ? 32 : FRAME_BYTES < 60 ? 64 : 128;
static volatile uint8_t queue[QUEUE_BYTES], queue_head, queue_tail;
static const uint8_t *volatile next_to_send;
static const uint8_t *volatile end_of_frame;

/* This gets every interrupt that has no handler. The UART's own vectors would clash with Serial's. */
ISR(BADISR_vect) {
    if (UCSR0A & _BV(RXC0)) {
        const uint8_t byte = UDR0, head = queue_head, after = (head + 1) & (QUEUE_BYTES - 1);
        queue[head] = byte;
        if (after != queue_tail) queue_head = after;
    }
    if ((UCSR0B & _BV(UDRIE0)) && (UCSR0A & _BV(UDRE0))) {
        const uint8_t *next = next_to_send;
        UDR0 = *next++;
        next_to_send = next;
        if (next == end_of_frame) UCSR0B &= ~_BV(UDRIE0);
    }
}

void hde_serial_restore_rate() {
    UCSR0A = _BV(U2X0);
    UBRR0 = (F_CPU / 4 / HDE_LINE_BAUD - 1) / 2;
    UCSR0C = _BV(UCSZ01) | _BV(UCSZ00);
}

void hde_serial_begin() {
    shared_port = &Serial;
    hde_serial_restore_rate();
    UCSR0B = _BV(RXEN0) | _BV(TXEN0) | _BV(RXCIE0);
}

int hde_port_read(void) {
    if (Stream *const port = shared_port) return port->read();
    const uint8_t tail = queue_tail;
    if (tail == queue_head) return -1;
    const uint8_t byte = queue[tail];
    queue_tail = (tail + 1) & (QUEUE_BYTES - 1);
    return byte;
}

/* Sends straight from the link's buffer, and reports the bytes as taken only when the last has gone. */
uint16_t hde_port_write(const uint8_t *bytes, uint16_t count) {
    if (Stream *const port = shared_port) {
        const uint16_t room = port->availableForWrite();
        return port->write(bytes, room < count ? room : count);
    }
    if (UCSR0B & _BV(UDRIE0)) return 0;
    if (end_of_frame) {
        end_of_frame = nullptr;
        return count;
    }
    next_to_send = bytes;
    end_of_frame = bytes + count;
    UCSR0B |= _BV(UDRIE0);
    return 0;
}

#endif
