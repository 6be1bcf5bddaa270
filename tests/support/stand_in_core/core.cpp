/* Runs a sketch in steps. Each request on standard input is four uint32 and some bytes: the microseconds to run, what
 * the host does, whether the arm switch is on, and how many bytes it sends. The answer is five uint32 and some bytes:
 * the longest loop in microseconds, the watchdog's timeout in milliseconds, the microseconds since it was fed, the baud
 * rate, and how many bytes reached the host. */
#include <Arduino.h>
#include <stdio.h>
#include <stdlib.h>

enum { HOST_READS, HOST_STALLED, HOST_GONE };
enum { LOOP_US = 20, ARM_PIN = 7, LONGEST_WAIT_US = 1000000 };

#ifdef PORT_IS_UNBUFFERED
static const size_t CAPACITY = 1;
#else
static const size_t CAPACITY = 64;
#endif

class Queue {
    uint8_t bytes[65536];
    uint16_t head, tail;

public:
    uint16_t size() const { return head - tail; }
    bool empty() const { return head == tail; }
    void push(uint8_t byte) { bytes[head++] = byte; }
    uint8_t pop() { return bytes[tail++]; }
};

Port Serial;
static Queue received, outgoing, delivered;
static uint32_t now, host, is_switched_on, baud, byte_began_at, watchdog_ms, fed_at;
static size_t released; /* of the outgoing bytes, those that are not held back */
static bool is_open;

static void pass(uint32_t microseconds) {
    now += microseconds;
#ifdef PORT_HOLDS_BYTES
    if (outgoing.size() == CAPACITY) released = CAPACITY;
#else
    released = outgoing.size();
#endif
#ifdef PORT_IS_USB
    const uint32_t byte_us = 1;
    const bool is_blocked = host != HOST_READS;
#else
    const uint32_t byte_us = 10000000 / baud;
    const bool is_blocked = false;
#endif
    for (; released && !is_blocked && now - byte_began_at >= byte_us; released--, byte_began_at += byte_us) {
        const uint8_t byte = outgoing.pop();
        if (host == HOST_READS) delivered.push(byte);
    }
    if (!released || is_blocked) byte_began_at = now;
}

static void wait_until_at_most(size_t count) {
    for (const uint32_t began = now; outgoing.size() > count && now - began < LONGEST_WAIT_US;) pass(1);
}

void Port::begin(unsigned long rate) {
#ifdef ARDUINO_ARCH_RENESAS
    if (is_open) abort();
#endif
    baud = rate;
    is_open = true;
}

void Port::end() { is_open = false; }

int Port::read() { return received.empty() ? -1 : received.pop(); }

size_t Port::write(const uint8_t *bytes, size_t count) {
    if (!is_open) abort();
#ifdef PORT_IS_USB
    if (host == HOST_GONE) return static_cast<size_t>(-1);
#endif
    for (size_t i = 0; i < count; i++) {
        wait_until_at_most(CAPACITY - 1);
        outgoing.push(bytes[i]);
    }
    return count;
}

void Port::send_nb(uint8_t *bytes, uint32_t count, uint32_t *taken) {
    *taken = host != HOST_GONE && outgoing.empty() ? write(bytes, count < CAPACITY ? count : CAPACITY) : 0;
}

void Port::flush() {
    released = outgoing.size();
#ifndef USE_TINYUSB
    wait_until_at_most(0);
#endif
}

#ifndef PORT_LACKS_ROOM_METHOD
int Port::availableForWrite() {
#ifdef PORT_REPORTS_NO_ROOM
    return 0;
#else
    return static_cast<int>(CAPACITY - outgoing.size());
#endif
}
#endif

#ifdef PORT_HAS_SEND_NOW
void Port::send_now() { released = outgoing.size(); }
#endif

unsigned long micros() { return now; }
void pinMode(uint8_t, uint8_t) {}
int digitalRead(uint8_t pin) { return pin == ARM_PIN && is_switched_on ? LOW : HIGH; }
void feed_watchdog() { fed_at = now; }

bool start_watchdog(uint32_t milliseconds) {
    watchdog_ms = milliseconds;
    return true;
}

int main() {
    uint32_t request[4];
    setup();
    while (fread(request, sizeof request, 1, stdin)) {
        uint32_t longest_us = 0;
        host = request[1];
        is_switched_on = request[2];
        for (uint32_t i = 0; i < request[3]; i++) received.push(static_cast<uint8_t>(getchar()));
        for (const uint32_t end = now + request[0]; now < end;) {
            const uint32_t began = now;
            loop();
            pass(LOOP_US);
            if (now - began > longest_us) longest_us = now - began;
        }
        const uint32_t answer[] = {longest_us, watchdog_ms, now - fed_at, baud, delivered.size()};
        fwrite(answer, sizeof answer, 1, stdout);
        while (!delivered.empty()) putchar(delivered.pop());
        fflush(stdout);
    }
}
