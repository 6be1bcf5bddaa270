#include "hde_watchdog.h"

#include <Arduino.h>

#define HDE_WATCHDOG_MS 500

#if defined(__AVR__) && defined(WDTCSR) && defined(MCUSR) /* Uno, Nano, Mega, Leonardo */

#include <avr/wdt.h>

void hde_watchdog_clear() {
    MCUSR = 0;
    wdt_disable();
}

#if defined(__AVR_ATmega328P__) && !defined(ARDUINO_AVR_UNO)

/* The old bootloader of the Nano and the Pro Mini leaves the watchdog on after its reset, and is reset by it for ever.
 * So the first timeout is an interrupt, which lets go of every pin and starts the firmware again itself. Only a hang
 * with interrupts off gets to the second timeout, and a reset. */
ISR(WDT_vect, ISR_NAKED) {
    __asm__ volatile("clr __zero_reg__");
    DDRB = DDRC = DDRD = 0;
    PORTB = PORTC = PORTD = 0;
    TCCR0A = TCCR0B = TIMSK0 = 0;
    TCCR1A = TCCR1B = TIMSK1 = 0;
    TCCR2A = TCCR2B = TIMSK2 = 0;
    OCR0A = OCR0B = OCR2A = OCR2B = 0;
    OCR1A = OCR1B = 0;
    EIMSK = PCICR = PCMSK0 = PCMSK1 = PCMSK2 = 0;
    UCSR0B = TWCR = SPCR = ADCSRA = ACSR = EECR = 0;
    wdt_disable();
    __asm__ volatile("jmp 0");
}

bool hde_watchdog_start() {
    wdt_enable(WDTO_500MS);
    WDTCSR |= _BV(WDIE);
    return true;
}

#else

bool hde_watchdog_start() {
    wdt_enable(WDTO_500MS);
    return true;
}

#endif

void hde_watchdog_feed() {
#ifdef USBCON /* For an upload, the Leonardo's core sets this timeout, and needs it to run out. */
    if ((WDTCSR & (_BV(WDP3) | _BV(WDP2) | _BV(WDP1) | _BV(WDP0))) == WDTO_120MS) return;
#endif
    wdt_reset();
}

#elif defined(ARDUINO_ARCH_MEGAAVR) /* Nano Every */

#include <avr/wdt.h>

void hde_watchdog_clear() {}

bool hde_watchdog_start() {
    _PROTECTED_WRITE(WDT.CTRLA, WDT_PERIOD_512CLK_gc);
    return true;
}

void hde_watchdog_feed() { wdt_reset(); }

#elif defined(ARDUINO_ARCH_ESP32)

#include <esp_task_wdt.h>

void hde_watchdog_clear() {}

/* It watches the loop's task alone. With one processor, the idle task runs only every two seconds. */
bool hde_watchdog_start() {
#if ESP_ARDUINO_VERSION_MAJOR >= 3
    esp_task_wdt_config_t config = {};
    config.timeout_ms = HDE_WATCHDOG_MS;
    config.trigger_panic = true;
    if (esp_task_wdt_reconfigure(&config) != ESP_OK && esp_task_wdt_init(&config) != ESP_OK) return false;
#else
    esp_task_wdt_delete(xTaskGetIdleTaskHandleForCPU(0));
    if (esp_task_wdt_init(1, true) != ESP_OK) return false; /* in whole seconds */
#endif
    return esp_task_wdt_status(NULL) == ESP_OK || esp_task_wdt_add(NULL) == ESP_OK;
}

void hde_watchdog_feed() { esp_task_wdt_reset(); }

/* Not on Mbed's other chips: an nRF52's watchdog would go on running in the bootloader, and break an upload. */
#elif defined(__MBED__) && defined(TARGET_RP2040)

#include <drivers/Watchdog.h>

void hde_watchdog_clear() {}
bool hde_watchdog_start() { return mbed::Watchdog::get_instance().start(HDE_WATCHDOG_MS); }
void hde_watchdog_feed() { mbed::Watchdog::get_instance().kick(); }

#elif defined(ARDUINO_ARCH_RP2040) /* Earle Philhower's core */

void hde_watchdog_clear() {}

bool hde_watchdog_start() {
    rp2040.wdt_begin(HDE_WATCHDOG_MS);
    return true;
}

void hde_watchdog_feed() { rp2040.wdt_reset(); }

#elif defined(STM32_CORE_VERSION) /* ST's own core */

#include <IWatchdog.h>

void hde_watchdog_clear() {}

bool hde_watchdog_start() {
    IWatchdog.begin(1000UL * HDE_WATCHDOG_MS);
    return IWatchdog.isEnabled();
}

void hde_watchdog_feed() { IWatchdog.reload(); }

#elif defined(ARDUINO_ARCH_RENESAS) /* UNO R4 */

#include <WDT.h>

void hde_watchdog_clear() {}
bool hde_watchdog_start() { return WDT.begin(HDE_WATCHDOG_MS); }
void hde_watchdog_feed() { WDT.refresh(); }

#else

#pragma message("HdEdge has no watchdog on this core, so a hang leaves the motors as they are. Start your own.")

void hde_watchdog_clear() {}
bool hde_watchdog_start() { return false; }
void hde_watchdog_feed() {}

#endif
