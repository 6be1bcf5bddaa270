/* A stand-in for an Arduino core, on a fake clock. Each PORT_ macro gives Serial one of the habits of real ports.
 * The watchdogs have the makers' signatures, and all set one fake timer. */
#ifndef STAND_IN_ARDUINO_H
#define STAND_IN_ARDUINO_H

#include <stddef.h>
#include <stdint.h>

enum { LOW, HIGH, INPUT_PULLUP };
unsigned long micros();
void pinMode(uint8_t pin, uint8_t mode);
int digitalRead(uint8_t pin);
void setup();
void loop();

struct Port {
    void begin(unsigned long baud);
    void end();
    int read();
    size_t write(const uint8_t *bytes, size_t count); /* waits until there is room */
    void flush();                                     /* waits until all has gone, but for TinyUSB's */
    void send_nb(uint8_t *bytes, uint32_t count, uint32_t *taken);
#ifndef PORT_LACKS_ROOM_METHOD
    int availableForWrite();
#endif
#ifdef PORT_HAS_SEND_NOW
    void send_now();
#endif
};
extern Port Serial;
#define _SerialUSB Serial

bool start_watchdog(uint32_t milliseconds);
void feed_watchdog();

#if defined(ARDUINO_ARCH_ESP32)
enum esp_err_t { ESP_OK, ESP_ERR_INVALID_STATE, ESP_ERR_NOT_FOUND };
static uint32_t task_timeout_ms = 5000; /* the core has started it, for the idle task alone */
static bool idle_is_watched = true;
#if ESP_ARDUINO_VERSION_MAJOR >= 3
struct esp_task_wdt_config_t {
    uint32_t timeout_ms, idle_core_mask;
    bool trigger_panic;
};
static inline esp_err_t esp_task_wdt_init(const esp_task_wdt_config_t *) { return ESP_ERR_INVALID_STATE; }
static inline esp_err_t esp_task_wdt_reconfigure(const esp_task_wdt_config_t *config) {
    task_timeout_ms = config->trigger_panic ? config->timeout_ms : 0;
    idle_is_watched = config->idle_core_mask;
    return ESP_OK;
}
#else
static inline esp_err_t esp_task_wdt_init(uint32_t seconds, bool panic) {
    task_timeout_ms = panic ? 1000 * seconds : 0;
    return ESP_OK;
}
static inline void *xTaskGetIdleTaskHandleForCPU(int) { return &idle_is_watched; }
static inline void esp_task_wdt_delete(void *task) { idle_is_watched = task != &idle_is_watched; }
#endif
static inline esp_err_t esp_task_wdt_status(void *) { return ESP_ERR_NOT_FOUND; }
static inline esp_err_t esp_task_wdt_add(void *) {
    start_watchdog(task_timeout_ms);
    return ESP_OK;
}
static inline void esp_task_wdt_reset() {
    if (!idle_is_watched) feed_watchdog(); /* the idle task of a single processor starves */
}

#elif defined(__MBED__)
namespace mbed {
struct Watchdog {
    static Watchdog get_instance() { return {}; }
    bool start(uint32_t milliseconds) { return start_watchdog(milliseconds); }
    void kick() { feed_watchdog(); }
};
}  // namespace mbed

#elif defined(ARDUINO_ARCH_RP2040)
constexpr struct {
    void wdt_begin(uint32_t milliseconds) const { start_watchdog(milliseconds); }
    void wdt_reset() const { feed_watchdog(); }
} rp2040 = {};

#elif defined(STM32_CORE_VERSION)
constexpr struct {
    void begin(uint32_t microseconds) const { start_watchdog(microseconds / 1000); }
    bool isEnabled() const { return true; }
    void reload() const { feed_watchdog(); }
} IWatchdog = {};

#elif defined(ARDUINO_ARCH_RENESAS)
constexpr struct {
    int begin(uint32_t milliseconds) const { return start_watchdog(milliseconds); }
    void refresh() const { feed_watchdog(); }
} WDT = {};

#elif defined(ARDUINO_ARCH_MEGAAVR)
enum { WDT_PERIOD_512CLK_gc = 7 };
#define _PROTECTED_WRITE(target, period) start_watchdog(4 << (period))
#define wdt_reset feed_watchdog
#endif

#endif
