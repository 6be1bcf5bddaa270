/* The flashed policy, and a second copy of the kernel's step that is compiled for it alone. An uploaded policy takes the
 * general one. On AVR, which has no room for both, hde_config.h specialises the only one. */
#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wunused-function" /* a policy needs only part of the kernel */
#endif

#ifndef HDE_SPECIALISE /* 0 saves the copy's flash */
#if (defined(__arm__) || defined(__riscv)) && !defined(HDE_POLICY_ON_HOST)
#define HDE_SPECIALISE 1
#else
#define HDE_SPECIALISE 0
#endif
#endif

#define HDE_API static inline
#include "hde_firmware.h"
#include "hde_policy_data.h"

#if HDE_SPECIALISE
/* These change the kernel's options. hde_policy is already declared, with the layout that the other files use. */
#include "hde_known_policy.h"

#include "hde_act.c"
#include "hde_front_end.c"
#endif

void hde_give_flashed_policy(hde_board *board) {
    board->policy = hde_policy_file;
    board->policy_size = sizeof hde_policy_file;
#if HDE_SPECIALISE
    board->policy_step = hde_step_policy;
#endif
}
