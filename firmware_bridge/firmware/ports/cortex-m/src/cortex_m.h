/* What a Cortex-M chip's port.c provides beside hde_port_micros and hde_port_write, and what it may use. */
#ifndef CORTEX_M_H
#define CORTEX_M_H

#include "hde_firmware.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define NVIC_ENABLE REGISTER(0xE000E100) /* a bit for each of the interrupts 0 to 31 */
#define WAKE_PERIOD_US 1000
#define WATCHDOG_MS 500

static inline void enable_interrupt(unsigned number) { (&NVIC_ENABLE)[number / 32] = 1u << number % 32; }

/* Starts the clock, the serial line, and an interrupt every WAKE_PERIOD_US. */
void chip_begin(void);
void chip_start_watchdog(void);
void chip_feed_watchdog(void);

/* SysTick and every device interrupt lead here. Returns 0 for one that the port does not use. */
int chip_interrupt(int number);

/* For chip_interrupt to call with each byte that arrives. */
void queue_received_byte(uint8_t byte);

/* Define this in your robot file to handle interrupts that you enable. */
void robot_interrupt(int number);

#endif
