/* The link's serial line. The link owns it, so the rest of the sketch must not use Serial. */
#include "hde_serial.h"

#include "HdEdge.h"

#if defined(__AVR_ATmega328P__) && !defined(HDE_SERIAL)

/* The Uno's UART, driven directly: Serial would take a kilobyte more of flash, and a second buffer. */
static const uint8_t QUEUE_BYTES = HDE_ACTIONS <= 4 && HDE_BAUD <= 500000 ? 32 : 128; /* it holds a whole command */
static volatile uint8_t queue[QUEUE_BYTES], queue_head, queue_tail;
static const uint8_t *volatile next_to_send;
static const uint8_t *volatile end_of_frame;

ISR(USART_RX_vect) {
    const uint8_t byte = UDR0, head = queue_head, after = (head + 1) & (QUEUE_BYTES - 1);
    if (after == queue_tail) return;
    queue[head] = byte;
    queue_head = after;
}

ISR(USART_UDRE_vect) {
    const uint8_t *next = next_to_send;
    UDR0 = *next++;
    next_to_send = next;
    if (next == end_of_frame) UCSR0B &= ~_BV(UDRIE0);
}

void hde_serial_begin() {
    UCSR0A = _BV(U2X0);
    UBRR0 = (F_CPU / 4 / HDE_BAUD - 1) / 2;
    UCSR0C = _BV(UCSZ01) | _BV(UCSZ00);
    UCSR0B = _BV(RXEN0) | _BV(TXEN0) | _BV(RXCIE0);
}

int hde_port_read(void) {
    const uint8_t tail = queue_tail;
    if (tail == queue_head) return -1;
    const uint8_t byte = queue[tail];
    queue_tail = (tail + 1) & (QUEUE_BYTES - 1);
    return byte;
}

/* Sends straight from the link's buffer, and reports the bytes as taken only when the last has gone. */
uint16_t hde_port_write(const uint8_t *bytes, uint16_t count) {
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

#else

/* The port must implement availableForWrite(), as hardware and USB serial ports do. */
#ifndef HDE_SERIAL
#define HDE_SERIAL Serial
#endif

void hde_serial_begin() { HDE_SERIAL.begin(HDE_BAUD); }

int hde_port_read(void) { return HDE_SERIAL.read(); }

uint16_t hde_port_write(const uint8_t *bytes, uint16_t count) {
    const int room = HDE_SERIAL.availableForWrite();
    if (room <= 0) return 0;
    return HDE_SERIAL.write(bytes, static_cast<unsigned>(room) < count ? room : count);
}

#endif
