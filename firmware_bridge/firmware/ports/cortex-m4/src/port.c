/* Arm's MPS2 board with the AN386 image. For another Cortex-M4 chip, replace this file and memory.ld. */
#include "cortex_m.h"

#define TIMER(offset) REGISTER(0x40000000 + (offset))
#define UART(offset) REGISTER(0x40004000 + (offset))
#define WATCHDOG(offset) REGISTER(0x40008000 + (offset))
#define SYSTICK(offset) REGISTER(0xE000E010 + (offset))

#define CYCLES_PER_US 25

enum { SYSTICK_INTERRUPT = -1, UART_INTERRUPT = 0 };
enum { TIMER_CONTROL = 0x0, TIMER_VALUE = 0x4, TIMER_RELOAD = 0x8, SYSTICK_CONTROL = 0x0, SYSTICK_RELOAD = 0x4 };
enum { UART_DATA = 0x0, UART_STATE = 0x4, UART_CONTROL = 0x8, UART_CLEAR = 0xC, UART_DIVIDER = 0x10 };
enum { WATCHDOG_LOAD = 0x0, WATCHDOG_CONTROL = 0x8, WATCHDOG_CLEAR = 0xC };
enum { TX_FULL = 1, RX_FULL = 2 };

/* The timer counts down and wraps every 171 s, so its whole microseconds are moved into a counter of their own. */
uint32_t hde_port_micros(void) {
    static uint32_t counted_cycles, micros;
    const uint32_t elapsed = (~TIMER(TIMER_VALUE) - counted_cycles) / CYCLES_PER_US;
    counted_cycles += elapsed * CYCLES_PER_US;
    return micros += elapsed;
}

uint16_t hde_port_write(const uint8_t *bytes, uint16_t count) {
    uint16_t taken;
    for (taken = 0; taken < count && !(UART(UART_STATE) & TX_FULL); taken++) UART(UART_DATA) = bytes[taken];
    return taken;
}

int chip_interrupt(int number) {
    if (number == UART_INTERRUPT) {
        UART(UART_CLEAR) = RX_FULL;
        while (UART(UART_STATE) & RX_FULL) queue_received_byte((uint8_t)UART(UART_DATA));
    }
    return number == UART_INTERRUPT || number == SYSTICK_INTERRUPT;
}

void chip_begin(void) {
    TIMER(TIMER_RELOAD) = UINT32_MAX;
    TIMER(TIMER_VALUE) = UINT32_MAX;
    TIMER(TIMER_CONTROL) = 1;
    SYSTICK(SYSTICK_RELOAD) = CYCLES_PER_US * WAKE_PERIOD_US - 1;
    SYSTICK(SYSTICK_CONTROL) = 7; /* on, with its interrupt, from the processor's clock */
    UART(UART_DIVIDER) = CYCLES_PER_US * 1000000 / HDE_BAUD;
    UART(UART_CONTROL) = 0xB; /* send, receive, and interrupt on receiving */
    (void)UART(UART_DATA);    /* drop what came before */
    enable_interrupt(UART_INTERRUPT);
}

/* When it runs out it raises the NMI, whose handler restarts the chip. */
void chip_start_watchdog(void) {
    WATCHDOG(WATCHDOG_LOAD) = CYCLES_PER_US * 1000 * WATCHDOG_MS;
    WATCHDOG(WATCHDOG_CONTROL) = 3;
}

void chip_feed_watchdog(void) { WATCHDOG(WATCHDOG_CLEAR) = 1; }
