/* An STM32F405 or STM32F407 at 168 MHz, from its internal oscillator. The serial line is USART1: TX PB6, RX PB7. */
#include "cortex_m.h"

#define WATCHDOG(offset) REGISTER(0x40003000 + (offset))
#define USART(offset) REGISTER(0x40011000 + (offset))
#define GPIOB(offset) REGISTER(0x40020400 + (offset))
#define RCC(offset) REGISTER(0x40023800 + (offset))
#define FLASH_ACR REGISTER(0x40023C00)
#define SYSTICK(offset) REGISTER(0xE000E010 + (offset))
#define SYSTICK_IS_PENDING (REGISTER(0xE000ED04) & 1u << 26)

#define CYCLES_PER_US 168
#define APB2_HZ 84000000
#define LONGEST_WAIT 100000 /* reads of a flag. The PLL needs under a hundredth of them */

enum { SYSTICK_INTERRUPT = -1, USART_INTERRUPT = 37, TX_PIN = 6, RX_PIN = 7 };
enum { RCC_CR = 0x00, RCC_PLLCFGR = 0x04, RCC_CFGR = 0x08, RCC_AHB1ENR = 0x30, RCC_APB2ENR = 0x44 };
enum { GPIO_MODER = 0x00, GPIO_PUPDR = 0x0C, GPIO_AFRL = 0x20 };
enum { USART_SR = 0x00, USART_DR = 0x04, USART_BRR = 0x08, USART_CR1 = 0x0C };
enum { ORE = 1 << 3, RXNE = 1 << 5, TXE = 1 << 7 };
enum { SYSTICK_CONTROL = 0x0, SYSTICK_RELOAD = 0x4, SYSTICK_VALUE = 0x8 };
enum { WATCHDOG_KEY = 0x0, WATCHDOG_PRESCALER = 0x4, WATCHDOG_RELOAD = 0x8 };

static volatile uint32_t wake_us; /* when SysTick last interrupted */

static uint32_t systick_us(void) { return WAKE_PERIOD_US - 1 - SYSTICK(SYSTICK_VALUE) / CYCLES_PER_US; }

uint32_t hde_port_micros(void) {
    static uint32_t latest;
    uint32_t base, now;
    do {
        base = wake_us;
        now = base + systick_us();
        if (SYSTICK_IS_PENDING) now = base + WAKE_PERIOD_US + systick_us();
    } while (base != wake_us);
    if (latest - now > 2 * WAKE_PERIOD_US) latest = now; /* an emulator's interrupt can come late: never step back */
    return latest;
}

uint16_t hde_port_write(const uint8_t *bytes, uint16_t count) {
    uint16_t taken;
    for (taken = 0; taken < count && USART(USART_SR) & TXE; taken++) USART(USART_DR) = bytes[taken];
    return taken;
}

int chip_interrupt(int number) {
    if (number == SYSTICK_INTERRUPT) wake_us += WAKE_PERIOD_US;
    while (number == USART_INTERRUPT && USART(USART_SR) & (RXNE | ORE)) queue_received_byte((uint8_t)USART(USART_DR));
    return number == SYSTICK_INTERRUPT || number == USART_INTERRUPT;
}

/* The wait is bounded, since QEMU's flags never come on. */
static void wait_for_clock(uint32_t offset, uint32_t flag) {
    uint32_t tries;
    for (tries = 0; tries < LONGEST_WAIT && !(RCC(offset) & flag); tries++) {}
}

static void start_clock(void) {
    FLASH_ACR = 7u << 8 | 5;                                /* prefetch, both caches, and five wait states */
    RCC(RCC_PLLCFGR) = 1u << 29 | 7u << 24 | 168u << 6 | 8; /* 16 MHz / 8 * 168 / 2. Bit 29 is set at reset */
    RCC(RCC_CR) |= 1u << 24;                                /* the PLL on */
    wait_for_clock(RCC_CR, 1u << 25);
    RCC(RCC_CFGR) = 4u << 13 | 5u << 10; /* APB2 at a half, and APB1 at a quarter */
    RCC(RCC_CFGR) |= 2;                  /* run from the PLL */
    wait_for_clock(RCC_CFGR, 2u << 2);
}

void chip_begin(void) {
    start_clock();
    SYSTICK(SYSTICK_RELOAD) = CYCLES_PER_US * WAKE_PERIOD_US - 1;
    SYSTICK(SYSTICK_VALUE) = 0;
    SYSTICK(SYSTICK_CONTROL) = 7; /* on, with its interrupt, from the processor's clock */

    RCC(RCC_AHB1ENR) |= 1u << 1; /* GPIOB */
    RCC(RCC_APB2ENR) |= 1u << 4; /* USART1 */
    (void)RCC(RCC_APB2ENR);      /* their clocks take a moment to start */
    GPIOB(GPIO_AFRL) |= 7u << 4 * TX_PIN | 7u << 4 * RX_PIN;
    GPIOB(GPIO_PUPDR) |= 1u << 2 * RX_PIN;
    GPIOB(GPIO_MODER) |= 2u << 2 * TX_PIN | 2u << 2 * RX_PIN;
    USART(USART_BRR) = (APB2_HZ + HDE_BAUD / 2) / HDE_BAUD;
    USART(USART_CR1) = 1u << 13 | 1u << 5 | 1u << 3 | 1u << 2; /* on: interrupt on receiving, send, and receive */
    enable_interrupt(USART_INTERRUPT);
}

void chip_start_watchdog(void) {
    WATCHDOG(WATCHDOG_KEY) = 0xCCCC;  /* start */
    WATCHDOG(WATCHDOG_KEY) = 0x5555;  /* unlock */
    WATCHDOG(WATCHDOG_PRESCALER) = 3; /* 32 kHz / 32 */
    WATCHDOG(WATCHDOG_RELOAD) = WATCHDOG_MS;
}

void chip_feed_watchdog(void) { WATCHDOG(WATCHDOG_KEY) = 0xAAAA; }
