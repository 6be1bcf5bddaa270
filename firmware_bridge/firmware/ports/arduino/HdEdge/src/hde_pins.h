/* For a robot file that is built for another chip than it was written for. */
#ifndef HDE_PINS_H
#define HDE_PINS_H

#include <Arduino.h>

/* Setting the mode of such a pin crashes the chip. */
#if defined(CONFIG_IDF_TARGET_ESP32)
#define HDE_IS_FLASH_PIN(pin) ((pin) >= 6 && (pin) <= 11)
#elif defined(CONFIG_IDF_TARGET_ESP32C3)
#define HDE_IS_FLASH_PIN(pin) ((pin) >= 12 && (pin) <= 17)
#else
#define HDE_IS_FLASH_PIN(pin) false
#endif

#endif
