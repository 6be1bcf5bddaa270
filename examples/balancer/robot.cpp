/* The balancer on an Arduino Uno. Copy this over firmware/uno/HdEdge/src/robot.cpp in the bundle.
 * docs/balancer.md has the wiring table. The trip beyond a tilt is the task's, and set-points come over the link. */
#include <Arduino.h>
#include <Wire.h>
#include <util/atomic.h>

#include "hde_robot.h"

#if HDE_INTERFACE_ID != 0x43D5C97CUL
#error "The policy's channels or period changed. Bring this file in line with hde_config.h, then update the id above."
#endif

/* Left, then right. Make one -1 if that wheel counts down, or is driven backward, when it should go forward. */
const int8_t ENCODER_SIGNS[2] = {1, 1};
const int8_t MOTOR_SIGNS[2] = {1, 1};

/* The encoders' A are on pins 2 (left) and 3, and their B on 4 (left) and 5, which are those bits of port D. */
const uint8_t ENCODER_BITS = 0x3C;
const uint8_t ARM_PIN = 7, STOP_PIN = 8; /* each is on while its switch joins it to GND */
const uint8_t READY_PIN = LED_BUILTIN;   /* lit while the MPU6050 gives readings */
const uint8_t PWM_PINS[2] = {9, 10}, FORWARD_PINS[2] = {A0, A2}, REVERSE_PINS[2] = {A1, A3};
const uint16_t PWM_TOP = 400; /* 20 kHz, counting up and down */

const uint8_t MPU_ADDRESS = 0x68;
const uint8_t MPU_STATUS = 0x3A, MPU_DATA_READY = 1; /* the accelerometer, the temperature and the gyro follow */
const uint8_t MPU_SETTINGS[][2] = {
    {0x6B, 0x01}, /* wake, on the gyro's clock */
    {0x1A, 0x03}, /* sample at 1 kHz, and filter to about 42 Hz, below half the control rate */
    {0x1B, 0x08}, /* ±500 °/s */
    {0x1C, 0x08}, /* ±4 g */
    {0x38, 0x01}, /* flag each new sample. A chip that has lost its power, and so these settings, flags none */
};
const uint16_t I2C_TIMEOUT_US = 2000;

/* The gyro's zero is the mean of the first run of samples that stay this close to their first. */
const uint8_t STILL_SAMPLES = 64;
const int16_t STILL_COUNTS = 100; /* 1.5 °/s */

const uint32_t robot_timeout_us = 100000;

const hde_limits robot_limits[HDE_OBSERVATIONS] HDE_FLASH = {
    HDE_NO_LIMITS, HDE_NO_LIMITS, HDE_NO_LIMITS, /* gyro */
    HDE_NO_LIMITS, HDE_NO_LIMITS, HDE_NO_LIMITS, /* accelerometer */
    HDE_NO_LIMITS, HDE_NO_LIMITS,                /* encoders */
};

const hde_motor robot_motors[HDE_ACTIONS] HDE_FLASH = {{HDE_SAFE_OFF, 0, 0}, {HDE_SAFE_OFF, 0, 0}};

static volatile uint16_t wheel_counts[2];
static bool mpu_is_set_up;
static int16_t gyro_zero[3];
static uint8_t still_samples;

/* On each edge of A: up if A leads B, and so now differs from it. */
static inline void count_edge(uint8_t wheel) {
    const uint8_t levels = PIND >> (2 + wheel);
    wheel_counts[wheel] += (levels ^ levels >> 2) & 1 ? ENCODER_SIGNS[wheel] : -ENCODER_SIGNS[wheel];
}

ISR(INT0_vect) { count_edge(0); }
ISR(INT1_vect) { count_edge(1); }

static bool set_up_mpu(void) {
    for (const uint8_t *setting : MPU_SETTINGS) {
        Wire.beginTransmission(MPU_ADDRESS);
        Wire.write(setting, 2);
        if (Wire.endTransmission() != 0) return false;
    }
    return true;
}

static int16_t next_word(void) {
    const uint16_t high = Wire.read();
    return (int16_t)(high << 8 | Wire.read());
}

/* False if the chip does not answer in time, or has no new sample. */
static bool read_mpu(int16_t *gyro, int16_t *accel) {
    const uint8_t size = 15;
    if (!mpu_is_set_up) return false;
    Wire.beginTransmission(MPU_ADDRESS);
    Wire.write(MPU_STATUS);
    if (Wire.endTransmission() != 0 || Wire.requestFrom(MPU_ADDRESS, size) != size) return false;
    if (!(Wire.read() & MPU_DATA_READY)) return false;
    for (uint8_t axis = 0; axis < 3; axis++) accel[axis] = next_word();
    next_word();
    for (uint8_t axis = 0; axis < 3; axis++) gyro[axis] = next_word();
    return true;
}

/* Returns whether the zero is known. */
static bool find_gyro_zero(const int16_t *gyro) {
    static int16_t first[3], drift[3];
    if (still_samples == STILL_SAMPLES) return true;
    for (uint8_t axis = 0; axis < 3; axis++) {
        if (labs((int32_t)gyro[axis] - first[axis]) > STILL_COUNTS) still_samples = 0;
    }
    for (uint8_t axis = 0; axis < 3; axis++) {
        if (still_samples == 0) {
            first[axis] = gyro[axis];
            drift[axis] = 0;
        }
        drift[axis] += gyro[axis] - first[axis];
        gyro_zero[axis] = first[axis] + drift[axis] / STILL_SAMPLES;
    }
    return ++still_samples == STILL_SAMPLES;
}

void robot_begin(void) {
    pinMode(ARM_PIN, INPUT_PULLUP);
    pinMode(STOP_PIN, INPUT_PULLUP);
    pinMode(READY_PIN, OUTPUT);
    for (uint8_t motor = 0; motor < 2; motor++) {
        pinMode(PWM_PINS[motor], OUTPUT);
        pinMode(FORWARD_PINS[motor], OUTPUT);
        pinMode(REVERSE_PINS[motor], OUTPUT);
    }

    TCCR1A = _BV(COM1A1) | _BV(COM1B1) | _BV(WGM11); /* phase-correct PWM, in which a duty of 0 gives no pulse */
    TCCR1B = _BV(WGM13) | _BV(CS10);
    ICR1 = PWM_TOP;
    OCR1A = 0;
    OCR1B = 0;

    PORTD |= ENCODER_BITS; /* pull-ups, for open-collector encoders */
    Wire.begin();
    Wire.setClock(400000);
    Wire.setWireTimeout(I2C_TIMEOUT_US, true); /* or a stuck bus would hang the loop with the motors on */
    delay(100);                                /* for the chip to start */
    mpu_is_set_up = set_up_mpu();
    delay(100); /* for its gyro to settle */

    /* A robot that lies still is ready when this ends. For one that is being carried, robot_sense goes on looking. */
    for (uint8_t sample = 0; sample < STILL_SAMPLES; sample++) {
        int16_t gyro[3], accel[3];
        if (read_mpu(gyro, accel)) find_gyro_zero(gyro);
        delay(2);
    }

    EICRA = _BV(ISC00) | _BV(ISC10); /* on both edges */
    EIFR = _BV(INTF0) | _BV(INTF1);
    EIMSK = _BV(INT0) | _BV(INT1);
}

uint8_t robot_inputs(void) {
    return (digitalRead(ARM_PIN) == LOW ? HDE_ARM_INPUT : 0) | (digitalRead(STOP_PIN) == LOW ? HDE_STOP_INPUT : 0);
}

void robot_sense(float *observation) {
    int16_t gyro[3], accel[3];
    for (uint8_t wheel = 0; wheel < 2; wheel++) {
        int16_t count = 0;
        ATOMIC_BLOCK(ATOMIC_RESTORESTATE) { count = (int16_t)wheel_counts[wheel]; }
        observation[6 + wheel] = count;
    }
    const bool is_ready = read_mpu(gyro, accel) && find_gyro_zero(gyro);
    digitalWrite(READY_PIN, is_ready);
    for (uint8_t axis = 0; axis < 3; axis++) {
        observation[axis] = is_ready ? (float)((int32_t)gyro[axis] - gyro_zero[axis]) : NAN; /* which trips */
        observation[3 + axis] = is_ready ? (float)accel[axis] : NAN;
    }
}

/* Between pulses the bridge shorts the motor, so its voltage follows the duty as the model assumes. With both
 * directions low, it coasts. */
void robot_drive(uint16_t motor, float value, uint8_t powered) {
    const bool is_forward = (value >= 0) == (MOTOR_SIGNS[motor] > 0);
    (motor == 0 ? OCR1A : OCR1B) = powered ? (uint16_t)(fabsf(value) * PWM_TOP + 0.5f) : 0;
    digitalWrite(FORWARD_PINS[motor], powered && is_forward);
    digitalWrite(REVERSE_PINS[motor], powered && !is_forward);
}
