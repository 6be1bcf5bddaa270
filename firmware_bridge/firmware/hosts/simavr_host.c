/* An AVR board on simavr. Standard input and output are its serial line.
 *
 *     simavr_host CHIP CLOCK_HZ FIRMWARE.elf CONTROL_DESCRIPTOR paused|running [BOOTLOADER.hex]
 *
 * It keeps to real time. Each request on the control socket is three uint32: an operation and two arguments. The
 * answer is one uint32. If it starts paused, or after the first RUN, time passes only on request.
 */
#define _XOPEN_SOURCE 700
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

#include <simavr/avr_ioport.h>
#include <simavr/avr_twi.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <simavr/sim_hex.h>

enum { SET_PIN, PEEK, STACK_BYTES, RUN, ATTACH_I2C, SET_I2C_REGISTER, GET_I2C_REGISTER, JAM_I2C };
enum { SLICE_US = 250, MAX_LAG_US = 2000, PORT_COUNT = 12, STACK_PAINT = 0xA5 };
enum { MCUSR = 0x54, EXTRF = 2, TWCR = 0xBC, TWIE = 1 };

static avr_t *avr;
static int line, control, is_stepped, uart_is_full;
static uint32_t static_end;
static uint8_t sent[256], arrived[4096];
static size_t sent_size, arrived_size, arrived_at;

/* One device on the I2C bus, of the usual kind: the first byte written chooses a register, and each further byte
 * written or read moves on to the next. */
static struct {
    uint8_t address; /* 0 if there is none */
    uint8_t registers[256], at;
    int is_addressed, awaits_register, is_jammed;
} i2c;

static void flush_sent(void) {
    if (sent_size && write(line, sent, sent_size) < 0) { /* like a real line, it drops what nobody reads */
    }
    sent_size = 0;
}

static void on_uart(avr_irq_t *irq, uint32_t value, void *unused) {
    (void)unused;
    if (irq->irq != UART_IRQ_OUTPUT) {
        uart_is_full = irq->irq == UART_IRQ_OUT_XOFF && value;
        return;
    }
    sent[sent_size++] = (uint8_t)value;
    if (sent_size == sizeof sent) flush_sent();
}

static avr_irq_t *uart(int signal) { return avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), signal); }

static avr_irq_t *twi(int signal) { return avr_io_getirq(avr, AVR_IOCTL_TWI_GETIRQ(0), signal); }

static void on_twi_output(avr_irq_t *irq, uint32_t value, void *unused) {
    const avr_twi_msg_irq_t message = {.u.v = value};
    const uint8_t events = message.u.twi.msg, address = message.u.twi.addr;
    (void)irq;
    (void)unused;
    if (events & TWI_COND_START) {
        i2c.is_addressed = i2c.address && address >> 1 == i2c.address;
        i2c.awaits_register = 1;
    }
    if (!i2c.is_addressed || events & TWI_COND_STOP) return;
    if (events & TWI_COND_READ) {
        avr_raise_irq(twi(TWI_IRQ_INPUT), avr_twi_irq_msg(TWI_COND_READ, address, i2c.registers[i2c.at++]));
        return;
    }
    if (events & TWI_COND_WRITE) {
        if (i2c.awaits_register) {
            i2c.at = message.u.twi.data;
        } else {
            i2c.registers[i2c.at++] = message.u.twi.data;
        }
        i2c.awaits_register = 0;
    }
    avr_raise_irq(twi(TWI_IRQ_INPUT), avr_twi_irq_msg(TWI_COND_ACK, address, 1));
}

/* simavr has no clock line to hold low. To a driver that waits for interrupts, it is the same if none comes. */
static void on_twi_status(avr_irq_t *irq, uint32_t value, void *unused) {
    (void)irq;
    (void)value;
    (void)unused;
    if (i2c.is_jammed) avr->data[TWCR] &= (uint8_t)~TWIE;
}

static void never_sleep(avr_t *chip, avr_cycle_count_t cycles) {
    (void)chip;
    (void)cycles;
}

static void run(uint32_t microseconds) {
    static avr_cycle_count_t end; /* an instruction that overshoots is taken off the next run */
    uint32_t flags = 0;           /* no console and no sleeping in the UART. A reset brings them back */
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags);
    if (end > avr->cycle) end = avr->cycle;
    end += (avr_cycle_count_t)microseconds * avr->frequency / 1000000;
    while (avr->cycle < end) {
        const avr_cycle_count_t before = avr->cycle;
        int state;
        if (arrived_at < arrived_size && !uart_is_full) avr_raise_irq(uart(UART_IRQ_INPUT), arrived[arrived_at++]);
        state = avr_run(avr);
        if (state == cpu_Done || state == cpu_Crashed) exit(1);
        if (avr->cycle < before) end -= before;
    }
    flush_sent();
}

/* Each port from A on has eight pins. The level also overrides the pin's pull-up. */
static void set_pin(uint32_t pin, uint32_t level) {
    static avr_ioport_external_t outside[PORT_COUNT];
    const int port = pin / 8 % PORT_COUNT, bit = pin % 8;
    outside[port].name = 'A' + port;
    outside[port].mask |= 1u << bit;
    outside[port].value = (outside[port].value & ~(1u << bit)) | (level ? 1u << bit : 0);
    avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL('A' + port), &outside[port]);
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('A' + port), bit), level != 0);
}

static uint32_t stack_bytes(void) {
    uint32_t at = static_end;
    while (at <= avr->ramend && avr->data[at] == STACK_PAINT) at++;
    return avr->ramend + 1 - at;
}

static void serve_control(void) {
    uint32_t request[3], answer = 0;
    if (read(control, request, sizeof request) != sizeof request) exit(0);
    if (request[0] == SET_PIN) set_pin(request[1], request[2]);
    if (request[0] == PEEK && request[1] <= avr->ramend) answer = avr->data[request[1]];
    if (request[0] == STACK_BYTES) answer = stack_bytes();
    if (request[0] == ATTACH_I2C) i2c.address = (uint8_t)request[1];
    if (request[0] == SET_I2C_REGISTER) i2c.registers[(uint8_t)request[1]] = (uint8_t)request[2];
    if (request[0] == GET_I2C_REGISTER) answer = i2c.registers[(uint8_t)request[1]];
    if (request[0] == JAM_I2C) i2c.is_jammed = request[1] != 0;
    if (request[0] == RUN) {
        is_stepped = 1;
        run(request[1]);
    }
    if (write(control, &answer, sizeof answer) < 0) exit(0);
}

static void serve(long timeout_us) {
    struct timeval timeout = {timeout_us / 1000000, timeout_us % 1000000};
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(control, &readable);
    if (arrived_at == arrived_size) FD_SET(STDIN_FILENO, &readable);
    if (select(control + 1, &readable, NULL, NULL, &timeout) <= 0) return;
    if (FD_ISSET(STDIN_FILENO, &readable)) {
        const ssize_t size = read(STDIN_FILENO, arrived, sizeof arrived);
        arrived_at = 0;
        arrived_size = size > 0 ? (size_t)size : 0;
    }
    if (FD_ISSET(control, &readable)) serve_control();
}

static int64_t now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* The chip starts as after the reset that opening its port gives it. */
static int load_bootloader(const char *path) {
    uint32_t size, start;
    uint8_t *code = read_ihex_file(path, &size, &start);
    if (!code || start + size > avr->flashend + 1) return 0;
    memcpy(avr->flash + start, code, size);
    avr->pc = avr->reset_pc = start;
    avr->codeend = avr->flashend;
    avr->data[MCUSR] = EXTRF;
    return 1;
}

int main(int count, char **arguments) {
    static elf_firmware_t firmware;
    int64_t due;
    int signal;
    if (count != 6 && count != 7) return 2;
    control = atoi(arguments[4]);
    is_stepped = !strcmp(arguments[5], "paused");
    line = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO); /* simavr prints */
    fcntl(line, F_SETFL, fcntl(line, F_GETFL) | O_NONBLOCK);
    if (elf_read_firmware(arguments[3], &firmware) || !(avr = avr_make_mcu_by_name(arguments[1]))) return 2;
    avr_init(avr);
    firmware.frequency = (uint32_t)atol(arguments[2]);
    avr_load_firmware(avr, &firmware);
    if (count == 7 && !load_bootloader(arguments[6])) return 2;
    avr->sleep = never_sleep;
    static_end = avr->ioend + 1u + firmware.datasize + firmware.bsssize;
    if (static_end > avr->ramend) return 2;
    memset(avr->data + static_end, STACK_PAINT, avr->ramend + 1 - static_end);
    for (signal = UART_IRQ_OUTPUT; signal < UART_IRQ_COUNT; signal++) {
        avr_irq_register_notify(uart(signal), on_uart, NULL);
    }
    avr_irq_register_notify(twi(TWI_IRQ_OUTPUT), on_twi_output, NULL);
    avr_irq_register_notify(twi(TWI_IRQ_STATUS), on_twi_status, NULL);

    for (due = now_us();;) {
        const int64_t ahead = due - now_us();
        serve(is_stepped ? 1000000 : ahead > 0 ? (long)ahead : 0);
        if (is_stepped || now_us() < due) continue;
        if (ahead < -MAX_LAG_US) due = now_us(); /* on a busy computer the chip slows down, and never bursts */
        run(SLICE_US);
        due += SLICE_US;
    }
}
