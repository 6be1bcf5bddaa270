/* The rotary pendulum on an Arduino Uno. Copy this over firmware/uno/HdEdge/src/robot.cpp in the bundle.
 * docs/furuta.md has the wiring table. */
#include <Arduino.h>
#include <util/atomic.h>

#include "hde_robot.h"

#if HDE_INTERFACE_ID != 0x2A76F0C6UL
#error "The policy's channels or period changed. Bring this file in line with hde_config.h, then update the id above."
#endif

/* The encoders are on pins 2 and 3 (arm) and 4 and 5 (pendulum), which are those bits of port D. */
const uint8_t ENCODER_BITS = 0x3C;
const uint8_t ARM_PIN = 7, STOP_PIN = 8; /* each is on while its switch joins it to GND */
const uint8_t PWM_PIN = 9, FORWARD_PIN = 10, REVERSE_PIN = 11;
const uint16_t PWM_TOP = 400; /* 20 kHz, counting up and down */

const uint32_t robot_timeout_us = 100000;

/* The arm trips a little past the turn at which an episode ends. The pendulum may turn freely. */
const hde_limits robot_limits[HDE_OBSERVATIONS] HDE_FLASH = {{-2300, 2300}, {-32768, 32767}};

const hde_motor robot_motors[HDE_ACTIONS] HDE_FLASH = {{HDE_SAFE_OFF, 0, 0}};

static volatile uint16_t arm_count, pendulum_count;
static uint8_t last_levels;

/* By the levels before and after, with B as the higher bit: up when A leads. A missed edge counts nothing. */
static const int8_t QUADRATURE[16] = {0, 1, -1, 0, -1, 0, 0, 1, 1, 0, 0, -1, 0, -1, 1, 0};

ISR(PCINT2_vect) {
    const uint8_t levels = PIND;
    arm_count += QUADRATURE[(last_levels & 0x0C) | (levels >> 2 & 3)];
    pendulum_count += QUADRATURE[(last_levels >> 2 & 0x0C) | (levels >> 4 & 3)];
    last_levels = levels;
}

void robot_begin(void) {
    pinMode(ARM_PIN, INPUT_PULLUP);
    pinMode(STOP_PIN, INPUT_PULLUP);
    pinMode(PWM_PIN, OUTPUT);
    pinMode(FORWARD_PIN, OUTPUT);
    pinMode(REVERSE_PIN, OUTPUT);

    TCCR1A = _BV(COM1A1) | _BV(WGM11); /* phase-correct PWM, in which a duty of 0 gives no pulse at all */
    TCCR1B = _BV(WGM13) | _BV(CS10);
    ICR1 = PWM_TOP;
    OCR1A = 0;

    PORTD |= ENCODER_BITS; /* pull-ups, for open-collector encoders */
    delay(1);
    last_levels = PIND;
    PCMSK2 = ENCODER_BITS;
    PCICR |= _BV(PCIE2);
}

uint8_t robot_inputs(void) {
    return (digitalRead(ARM_PIN) == LOW ? HDE_ARM_INPUT : 0) | (digitalRead(STOP_PIN) == LOW ? HDE_STOP_INPUT : 0);
}

void robot_sense(float *observation) {
    int16_t arm = 0, pendulum = 0;
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
        arm = (int16_t)arm_count;
        pendulum = (int16_t)pendulum_count;
    }
    observation[0] = arm;
    observation[1] = pendulum;
}

/* Between pulses the bridge shorts the motor, so its voltage follows the duty as the model assumes. With both
 * directions low, it coasts. */
void robot_drive(uint16_t motor, float value, uint8_t powered) {
    (void)motor;
    OCR1A = powered ? (uint16_t)(fabsf(value) * PWM_TOP + 0.5f) : 0;
    digitalWrite(FORWARD_PIN, powered && value >= 0);
    digitalWrite(REVERSE_PIN, powered && value < 0);
}
