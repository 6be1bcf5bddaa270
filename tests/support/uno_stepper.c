/* An Uno on simavr, as a shared library that runs from one address to another. */
#include <stddef.h>

#include <simavr/avr_ioport.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>

#define MOST_CYCLES 100000000

static avr_t *avr;

/* Returns the data space: the registers, and then the RAM. */
uint8_t *start(const char *image) {
    elf_firmware_t firmware = {0};
    if (elf_read_firmware(image, &firmware)) return NULL;
    avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    firmware.frequency = 16000000;
    avr_load_firmware(avr, &firmware);
    return avr->data;
}

/* Returns the cycles that it took to reach either address, or 0 if it never did. */
uint32_t run_to(uint32_t address, uint32_t other) {
    const avr_cycle_count_t began = avr->cycle;
    do {
        if (avr_run(avr) != cpu_Running || avr->cycle - began > MOST_CYCLES) return 0;
    } while (avr->pc != address && avr->pc != other);
    return (uint32_t)(avr->cycle - began);
}

uint32_t address_now(void) { return avr->pc; }

/* At a function's first instruction, where it will return to. */
uint32_t return_address(void) {
    const uint8_t *stack = avr->data + (avr->data[R_SPL] | avr->data[R_SPH] << 8);
    return 2u * (stack[1] << 8 | stack[2]);
}

void ground_port_d_pin(int pin) {
    avr_ioport_external_t outside = {.name = 'D', .mask = 1u << pin, .value = 0};
    avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL('D'), &outside);
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('D'), pin), 0);
}
