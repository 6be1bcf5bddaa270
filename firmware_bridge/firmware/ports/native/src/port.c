/* The firmware as a program on this computer. Its standard input and output are the serial line. */
#define _XOPEN_SOURCE 700
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

#include "hde_firmware.h"

#define WATCHDOG_SECONDS 2 /* longer than a board's, since a busy computer stalls any program */

static char **command;
static uint8_t arrived[4096];
static ssize_t arrived_size, arrived_at;
static int line_is_readable, line_is_blocked, line_is_closed;

uint32_t hde_port_micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)now.tv_sec * 1000000u + (uint32_t)(now.tv_nsec / 1000);
}

int hde_port_read(void) {
    if (arrived_at >= arrived_size) {
        if (!line_is_readable) return -1;
        line_is_readable = 0;
        arrived_at = 0;
        arrived_size = read(STDIN_FILENO, arrived, sizeof arrived);
        line_is_closed = !arrived_size || (arrived_size < 0 && errno != EAGAIN && errno != EINTR);
        if (arrived_size <= 0) return -1;
    }
    return arrived[arrived_at++];
}

uint16_t hde_port_write(const uint8_t *bytes, uint16_t count) {
    const ssize_t written = write(STDOUT_FILENO, bytes, count);
    line_is_blocked = written < count;
    return written < 0 ? 0 : (uint16_t)written;
}

static void wait_for_line(uint16_t idle_us) {
    struct timespec timeout = {0, 0};
    fd_set readable;
    if (arrived_at < arrived_size || (!idle_us && !line_is_blocked)) return; /* the link has more to do first */
    timeout.tv_nsec = 1000L * (idle_us ? idle_us : 200);
    FD_ZERO(&readable);
    FD_SET(STDIN_FILENO, &readable);
    line_is_readable = pselect(STDIN_FILENO + 1, &readable, NULL, NULL, &timeout, NULL) > 0;
}

static void reboot(int signal_number) {
    (void)signal_number;
    execv(command[0], command);
    _exit(1);
}

int main(int count, char **arguments) {
    struct sigaction watchdog = {0};
    hde_link *link;
    uint32_t fed_at;
    (void)count;
    command = arguments;
    watchdog.sa_handler = reboot;
    watchdog.sa_flags = SA_NODEFER; /* a blocked signal would stay blocked after the reboot */
    sigaction(SIGALRM, &watchdog, NULL);
    signal(SIGPIPE, SIG_IGN);
    fcntl(STDOUT_FILENO, F_SETFL, fcntl(STDOUT_FILENO, F_GETFL) | O_NONBLOCK);

    link = HDE_START();
    link->board.watchdog = HDE_WATCHDOG_RUNS;
    fed_at = hde_port_micros();
    alarm(WATCHDOG_SECONDS);
    while (!line_is_closed || link->status.state == HDE_ARMED) { /* go safe before leaving */
        wait_for_line(hde_link_poll(link));
        if (hde_port_micros() - fed_at > 100000) {
            fed_at = hde_port_micros();
            alarm(WATCHDOG_SECONDS);
        }
    }
    return 0;
}
