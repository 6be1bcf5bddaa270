/* The BBC micro:bit v1 (nRF51822). The serial line is the one that its USB socket carries. */
#include "cortex_m.h"

#define CLOCK(offset) REGISTER(0x40000000 + (offset))
#define UART(offset) REGISTER(0x40002000 + (offset))
#define TIMER(offset) REGISTER(0x40008000 + (offset))
#define WATCHDOG(offset) REGISTER(0x40010000 + (offset))
#define GPIO(offset) REGISTER(0x50000000 + (offset))

enum { UART_INTERRUPT = 2, TIMER_INTERRUPT = 8, TX_PIN = 24, RX_PIN = 25 };
enum { START = 0x000, INTENSET = 0x304 };
enum { STARTRX = 0x000, STARTTX = 0x008, RXDRDY = 0x108, TXDRDY = 0x11C, ENABLE = 0x500, PSELTXD = 0x50C };
enum { PSELRXD = 0x514, RXD = 0x518, TXD = 0x51C, BAUDRATE = 0x524 };
enum { CAPTURE0 = 0x040, CAPTURE1 = 0x044, COMPARE1 = 0x144, BITMODE = 0x508, PRESCALER = 0x510 };
enum { CC0 = 0x540, CC1 = 0x544 };
enum { CRV = 0x504, RR0 = 0x600, OUTSET = 0x508, DIRSET = 0x518, PIN_CNF = 0x700 };

/* The fraction of 16 MHz in 32 bits, rounded to the 20 that the chip uses. */
#define BAUD_SETTING (((uint32_t)(((uint64_t)HDE_BAUD << 32) / 16000000) + 0x800) & 0xFFFFF000)

static uint8_t is_sending;

uint32_t hde_port_micros(void) {
    TIMER(CAPTURE0) = 1;
    return TIMER(CC0);
}

uint16_t hde_port_write(const uint8_t *bytes, uint16_t count) {
    uint16_t taken;
    for (taken = 0; taken < count && (!is_sending || UART(TXDRDY)); taken++) {
        UART(TXDRDY) = 0;
        UART(TXD) = bytes[taken];
        is_sending = 1;
    }
    return taken;
}

static void schedule_wake(void) {
    TIMER(CAPTURE1) = 1;
    TIMER(CC1) += WAKE_PERIOD_US;
    TIMER(COMPARE1) = 0;
}

int chip_interrupt(int number) {
    if (number == TIMER_INTERRUPT) schedule_wake();
    while (number == UART_INTERRUPT && UART(RXDRDY)) {
        UART(RXDRDY) = 0;
        queue_received_byte((uint8_t)UART(RXD));
    }
    return number == TIMER_INTERRUPT || number == UART_INTERRUPT;
}

void chip_begin(void) {
    CLOCK(START) = 1; /* the crystal: the internal oscillator is too rough for a serial line */
    TIMER(BITMODE) = 3;   /* 32 bits */
    TIMER(PRESCALER) = 4; /* 1 MHz */
    TIMER(INTENSET) = 1u << 17;
    TIMER(START) = 1;
    schedule_wake();

    GPIO(OUTSET) = 1u << TX_PIN;
    GPIO(DIRSET) = 1u << TX_PIN;
    GPIO(PIN_CNF + 4 * RX_PIN) = 0;
    UART(PSELTXD) = TX_PIN;
    UART(PSELRXD) = RX_PIN;
    UART(BAUDRATE) = BAUD_SETTING;
    UART(ENABLE) = 4;
    UART(INTENSET) = 1u << 2;
    UART(STARTTX) = 1;
    UART(STARTRX) = 1;
    enable_interrupt(UART_INTERRUPT);
    enable_interrupt(TIMER_INTERRUPT);
}

void chip_start_watchdog(void) {
    WATCHDOG(CRV) = 32768 * WATCHDOG_MS / 1000;
    WATCHDOG(START) = 1;
}

void chip_feed_watchdog(void) { WATCHDOG(RR0) = 0x6E524635; }
