/* A robot file whose sensors, motors and switches are variables that an emulator reaches. */
#ifdef HDE_TEST_IN_INTEGERS
#define HDE_SENSE_COUNTS
#define HDE_FULL_DUTY 400
#endif

#include "hde_robot.h"

volatile int16_t test_counts[HDE_OBSERVATIONS], test_duties[HDE_ACTIONS];
volatile uint8_t test_inputs;

const uint32_t robot_timeout_us = 100000;
const hde_limits robot_limits[HDE_OBSERVATIONS] HDE_FLASH = {HDE_TEST_LIMITS};
const hde_motor robot_motors[HDE_ACTIONS] HDE_FLASH = {HDE_TEST_MOTORS};

void robot_begin(void) {}

uint8_t robot_inputs(void) { return test_inputs; }

#ifdef HDE_TEST_IN_INTEGERS
void robot_sense_counts(int32_t *counts) {
    for (uint16_t i = 0; i < HDE_OBSERVATIONS; i++) counts[i] = test_counts[i];
}

void robot_drive_duty(uint16_t motor, int32_t duty, uint8_t powered) {
    test_duties[motor] = powered ? (int16_t)duty : 0;
}
#else
void robot_sense(float *observation) {
    for (uint16_t i = 0; i < HDE_OBSERVATIONS; i++) observation[i] = test_counts[i];
}

void robot_drive(uint16_t motor, float value, uint8_t powered) {
    test_duties[motor] = powered ? (int16_t)(value * 400 + (value < 0 ? -0.5f : 0.5f)) : 0;
}
#endif
