/* What your robot file provides. No function here may wait: the board's loop calls them. */
#ifndef HDE_ROBOT_H
#define HDE_ROBOT_H

#include "hde_config.h"
#include "hde_link.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The board trips when the host that drives it has sent no fresh command for this long. */
extern const uint32_t robot_timeout_us;

/* A reading outside its limits trips the board. */
extern const hde_limits robot_limits[HDE_OBSERVATIONS] HDE_FLASH;

extern const hde_motor robot_motors[HDE_ACTIONS] HDE_FLASH;

/* Called once, first of all. It alone may wait. */
void robot_begin(void);

/* HDE_ARM_INPUT | HDE_STOP_INPUT, for those that are on. */
uint8_t robot_inputs(void);

/* Called once in each control period. Set every channel; NaN reports a failed sensor. */
void robot_sense(float *observation);

/* Optional, for a policy on the board that has set-points. Called once in each control period, after robot_sense. Set
 * those that you have a fresh value for: one that goes half a second without is stale. The link's values come first. */
void robot_steer(float *set_points);

/* `value` is within the action's bounds. If `powered` is 0, cut the motor's power and ignore it. */
void robot_drive(uint16_t motor, float value, uint8_t powered);

#ifdef __cplusplus
}
#endif

#endif
