/* A robot file whose sensors, motors and switches are variables that an emulator reaches. */
#include "hde_robot.h"

volatile int16_t test_counts[HDE_OBSERVATIONS], test_duties[HDE_ACTIONS];
volatile uint8_t test_inputs;

const uint32_t robot_timeout_us = 100000;
const hde_limits robot_limits[HDE_OBSERVATIONS] HDE_FLASH = {HDE_TEST_LIMITS};
const hde_motor robot_motors[HDE_ACTIONS] HDE_FLASH = {HDE_TEST_MOTORS};

void robot_begin(void) {}

uint8_t robot_inputs(void) { return test_inputs; }

void robot_sense(float *observation) {
    for (uint16_t i = 0; i < HDE_OBSERVATIONS; i++) observation[i] = test_counts[i];
}

void robot_drive(uint16_t motor, float value, uint8_t powered) {
    test_duties[motor] = powered ? (int16_t)(value * 400 + (value < 0 ? -0.5f : 0.5f)) : 0;
}
