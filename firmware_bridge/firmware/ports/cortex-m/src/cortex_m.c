/* Start-up and the main loop of any Cortex-M chip. */
#include "cortex_m.h"

#define QUEUE_BYTES (2 * HDE_RECEIVED_BYTES(HDE_OBSERVATIONS, HDE_ACTIONS))
#define FIRST_DEVICE_EXCEPTION 16

extern uint32_t data_in_flash[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

static volatile uint8_t queue[QUEUE_BYTES];
static volatile uint16_t queue_head, queue_tail;

static uint16_t after(uint16_t index) { return index + 1 == QUEUE_BYTES ? 0 : (uint16_t)(index + 1); }

void queue_received_byte(uint8_t byte) {
    if (after(queue_head) == queue_tail) return;
    queue[queue_head] = byte;
    queue_head = after(queue_head);
}

int hde_port_read(void) {
    uint8_t byte;
    if (queue_head == queue_tail) return -1;
    byte = queue[queue_tail];
    queue_tail = after(queue_tail);
    return byte;
}

/* A fault restarts the chip, which boots disarmed and applies the safe action. */
static void restart(void) {
    REGISTER(0xE000ED0C) = 0x05FA0004; /* AIRCR: SYSRESETREQ */
    for (;;) {}
}

__attribute__((weak)) void robot_interrupt(int number) {
    (void)number;
    restart();
}

static void interrupt(void) {
    int exception;
    __asm__ volatile("mrs %0, ipsr" : "=r"(exception));
    if (!chip_interrupt(exception - FIRST_DEVICE_EXCEPTION)) robot_interrupt(exception - FIRST_DEVICE_EXCEPTION);
}

/* An interrupt that is pending ends WFI even while masked, so no byte slips in between the check and the sleep. */
static void sleep_until_interrupt(void) {
    __asm__ volatile("cpsid i" ::: "memory");
    if (queue_head == queue_tail) __asm__ volatile("wfi");
    __asm__ volatile("cpsie i" ::: "memory");
}

__attribute__((noinline)) static void run(void) {
    hde_link *link;
    chip_begin();
    link = HDE_START();
    chip_start_watchdog();
    link->board.watchdog = HDE_WATCHDOG_RUNS;
    for (;;) {
        if (hde_link_poll(link) >= WAKE_PERIOD_US) sleep_until_interrupt();
        chip_feed_watchdog();
    }
}

void boot(void) {
    volatile uint32_t *word;
    const uint32_t *initial = data_in_flash;
#ifdef __ARM_FP
    REGISTER(0xE000ED88) |= 0xFu << 20; /* CPACR: switch the floating-point unit on */
    __asm__ volatile("dsb\n isb" ::: "memory");
#endif
    for (word = data_start; word < data_end; word++) *word = *initial++;
    for (word = bss_start; word < bss_end; word++) *word = 0;
    run();
}

#define FOUR(handler) handler, handler, handler, handler
#define SIXTEEN(handler) FOUR(handler), FOUR(handler), FOUR(handler), FOUR(handler)
#define EIGHTY(handler) SIXTEEN(handler), SIXTEEN(handler), SIXTEEN(handler), SIXTEEN(handler), SIXTEEN(handler)

/* As many as a chip with this processor can have. */
#ifdef __ARM_ARCH_6M__
#define DEVICE_INTERRUPTS 32
#define DEVICE_HANDLERS SIXTEEN(interrupt), SIXTEEN(interrupt)
#else
#define DEVICE_INTERRUPTS 240
#define DEVICE_HANDLERS EIGHTY(interrupt), EIGHTY(interrupt), EIGHTY(interrupt)
#endif

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*exceptions[FIRST_DEVICE_EXCEPTION - 1])(void); /* the last is SysTick */
    void (*interrupts[DEVICE_INTERRUPTS])(void);
} vectors = {
    stack_top,
    {boot, restart, FOUR(restart), FOUR(restart), FOUR(restart), interrupt},
    {DEVICE_HANDLERS},
};
