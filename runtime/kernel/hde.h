/* The hdedge policy kernel: C99, no heap, no libm. docs/policy-format.md specifies every bit that it computes.
 *
 * A policy runs in place, from the bytes of its policy.hde, which need no alignment:
 *
 *     hde_policy policy;
 *     int16_t work[N];                  N is at least policy.work_size
 *     if (hde_load(&policy, file, size, HDE_IN_RAM) != HDE_OK || hde_self_test(...) != HDE_OK) refuse();
 *     hde_reset(&policy, work);         at the start of each episode
 *     hde_act(&policy, work, observation, action);
 *
 * hde_policy is constant once loaded. All that changes is in `work`, so give each thread its own.
 *
 * Build options:
 *     HDE_API              linkage of the functions below, e.g. `static inline`
 *     HDE_FLOAT_WEIGHTS=0  leave out float32 weights, to save flash; such a policy is then HDE_UNSUPPORTED
 *     HDE_FEATURE_KINDS=N  keep only the kinds of feature whose bits are set in N. 0 leaves out the front end
 *     HDE_WATCHED_KINDS=N  likewise, of those that a trip may watch
 *     HDE_HISTORY=0        leave out the history; a front end with more than one frame is then HDE_UNSUPPORTED
 *     HDE_CHOICES=0        leave out the discrete actions
 *     HDE_MLPS=0           leave out MLP blocks; a policy with one is then HDE_UNSUPPORTED
 *     HDE_RESIDUALS=0      leave out the residual
 *     HDE_SET_POINTS=0     leave out the set-points
 *     HDE_TRIPS=0          leave out the trips. This, the last two and HDE_FEATURE_KINDS change hde_policy, so define
 *                          them for every file
 *     HDE_ONLY_POLICY=CRC  accept only the file with this checksum, from flash, and leave out the checks of its content
 *     HDE_DETECT_VECTORS   ask the processor at run time for AVX2 on x86-64, or for NEON on 32-bit Arm Linux
 *     HDE_PLAIN_C          leave out the tuned paths, which GCC and Clang otherwise choose by the target
 *     HDE_KNOWN_BASE, HDE_KNOWN_RESIDUAL, HDE_KNOWN_ACTIONS
 *                          for a build with one constant file: the addresses of its blocks, and its number of actions
 *     other HDE_KNOWN_...  more of that file, as export writes them: see hde_known.h
 */
#ifndef HDE_H
#define HDE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __AVR__
#include <avr/pgmspace.h>
#define HDE_FLASH PROGMEM /* put this on a constant array that is read as HDE_IN_FLASH */
#elif defined(__GNUC__)
#define HDE_FLASH __attribute__((aligned(4))) /* a Cortex-M0 reads 16-bit weights faster if they are aligned */
#else
#define HDE_FLASH
#endif

#ifndef HDE_API
#define HDE_API
#endif
#ifndef HDE_FLOAT_WEIGHTS
#define HDE_FLOAT_WEIGHTS 1
#endif
#ifndef HDE_FEATURE_KINDS
#define HDE_FEATURE_KINDS 255
#endif
#ifndef HDE_WATCHED_KINDS
#define HDE_WATCHED_KINDS HDE_FEATURE_KINDS
#endif
#ifndef HDE_HISTORY
#define HDE_HISTORY 1
#endif
#ifndef HDE_CHOICES
#define HDE_CHOICES 1
#endif
#ifndef HDE_TRIPS
#define HDE_TRIPS 1
#endif
#ifndef HDE_SET_POINTS
#define HDE_SET_POINTS 1
#endif
#ifndef HDE_MLPS
#define HDE_MLPS 1
#endif
#ifndef HDE_RESIDUALS
#define HDE_RESIDUALS 1
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define HDE_FORMAT_VERSION 1
#define HDE_MAX_FILE_BYTES 0x1000000UL
#define HDE_MAX_OBSERVATIONS 4096
#define HDE_MAX_HISTORY 64
#define HDE_MAX_ACTIONS 256
#define HDE_MAX_CHOICES 256
#define HDE_MAX_OUTPUTS 4096
#define HDE_MAX_DIMENSIONS 8192
#define HDE_MAX_LAYERS 4
#define HDE_MAX_SET_POINTS 32
#define HDE_MAX_TRIPS 512
#define HDE_TRIP_RECORD_BYTES 32
#define HDE_FULL_SCALE 16384 /* the level of a continuous action at its upper bound */

typedef enum {
    HDE_OK = 0,
    HDE_NOT_A_POLICY,
    HDE_WRONG_SIZE,
    HDE_NEWER_VERSION,
    HDE_BAD_CHECKSUM,
    HDE_UNSUPPORTED, /* a required section, a weight type or a feature that this build does not know */
    HDE_MALFORMED,
    HDE_READOUT_CAN_WRAP,
    HDE_NOT_FINITE,
    HDE_SELF_TEST_FAILED
} hde_status;

/* Only AVR reads flash and RAM differently. */
typedef enum { HDE_IN_RAM = 0, HDE_IN_FLASH = 1 } hde_memory;

typedef enum { HDE_SAFE_UNDECLARED = 0, HDE_SAFE_VALUE, HDE_SAFE_HOLD, HDE_SAFE_OFF } hde_safe_mode;

typedef struct {
    float low, high;
    float safe_value;
    uint8_t safe_mode; /* hde_safe_mode */
    uint8_t discrete;  /* if set, the action is one of the whole numbers low..high */
} hde_action_channel;

/* A step clips a set-point to its range. The rest of these rules are for whoever steers. */
typedef struct {
    float low, high;
    float rest;    /* its value until someone steers */
    float rate;    /* the most that it may change in a second, or 0 for no limit */
    uint8_t holds; /* if set, it stays where it is once it is stale. Otherwise it returns to `rest` */
} hde_set_point;

/* One encoder, or an MLP's layers, and the readout. The pointers are into the file. */
typedef struct {
    const uint8_t *phi, *readout, *center, *inv_scale, *limit, *bias, *multiplier, *shift;
    uint16_t inputs, dimensions, outputs;
    uint8_t weight_bytes, phase_shift, squash, uses_vectors;
    uint8_t layers; /* 0 for an encoder. An MLP's weights start at `phi`, and its offsets and shifts follow `shift` */
} hde_block;

/* The trips that a task declares, as the records of a TRIP section. */
typedef struct {
    const uint8_t *records;
    uint32_t period_us;
    uint16_t count;
    uint8_t memory; /* hde_memory */
} hde_trips;

/* What one trip keeps between steps. It is private. */
typedef struct {
    uint32_t driven_periods;
    int16_t memory[4];
    uint8_t started;
} hde_trip_state;

typedef enum { HDE_ALL_WELL = 0, HDE_READING_STUCK, HDE_FEATURE_OUT_OF_RANGE } hde_verdict;

typedef struct hde_policy hde_policy;

/* What hde_act_after does. */
typedef hde_status hde_step_function(const hde_policy *policy, int16_t *work, const float *observation, float *action,
                                     uint16_t elapsed);

struct hde_policy {
    const uint8_t *file;
    uint32_t size;
    uint32_t checksum;  /* the file's CRC-32, which identifies the policy */
    uint32_t period_us; /* 0 if the task has none */
    uint16_t observations, actions;
    uint16_t sensors;   /* the first observations. The set-points follow, and then any outside base's action */
    uint8_t set_points;
    uint16_t features;  /* what the front end makes of the sensors, and then the set-points */
    uint16_t work_size; /* int16_t elements that `work` must have */
    uint8_t memory;     /* hde_memory */
    const uint8_t *interface; /* the payload of the IFCE section, which leaves out the set-points */
    uint32_t interface_size;
#if HDE_TRIPS
    hde_trips trips; /* hde_act does not check them: pass them to hde_check_trips */
#endif
    hde_step_function *step; /* NULL once loaded. Set it to a step that was compiled for this very file */
    /* The rest is private. */
    const uint8_t *ranges, *known_answer;
    hde_block base; /* with 0 dimensions if the base is outside the file */
#if HDE_FEATURE_KINDS
    const uint8_t *front_end; /* NULL if there is none */
    const uint8_t *rests;     /* NULL if no rest pose is a first last-action */
    float sample_rate;        /* in a second, if a feature depends on it */
    uint16_t state_size;      /* the floats at the start of `work` */
    uint8_t measures_time;    /* whether a feature depends on the time between samples */
#endif
#if HDE_SET_POINTS
    const uint8_t *set_point_records;
#endif
#if HDE_RESIDUALS
    const uint8_t *contract; /* NULL if there is no residual */
    hde_block residual;
#endif
};

/* Checks the whole file and fills `policy`. The bytes must outlive it. After a failure it must not be used. */
HDE_API hde_status hde_load(hde_policy *policy, const uint8_t *file, uint32_t size, hde_memory memory);

/* Forgets all earlier steps. Call it before the first step and between episodes. */
HDE_API void hde_reset(const hde_policy *policy, int16_t *work);

/* One step. If a reading is NaN or infinite it returns HDE_NOT_FINITE, and `action` and `work` stay as they were. */
HDE_API hde_status hde_act(const hde_policy *policy, int16_t *work, const float *observation, float *action);

/* hde_act for a sample that comes `elapsed` control periods after the last one: 2 if one was lost. 0 counts as 1. */
HDE_API hde_status hde_act_after(const hde_policy *policy, int16_t *work, const float *observation, float *action,
                                 uint16_t elapsed);

/* One step from integers, past the front end. `inputs` are the features scaled as (feature - center) * inv_scale for
 * the base, then likewise for the residual, then the levels of a base that is outside the file. A continuous channel's
 * level runs from -HDE_FULL_SCALE (low) to HDE_FULL_SCALE (high); a discrete channel's counts up from 0 (low).
 * For a servo that moves in steps it is the step's level, and the caller takes the step.
 * It uses floating point only to scale the base's action for a residual. */
HDE_API void hde_act_int(const hde_policy *policy, int16_t *work, const int16_t *inputs, int16_t *levels);

#if HDE_FEATURE_KINDS
/* The front end's part of hde_act, for a policy that has one. The readings must be finite. */
HDE_API void hde_observe(const hde_policy *policy, int16_t *work, const float *observation);
HDE_API void hde_observe_after(const hde_policy *policy, int16_t *work, const float *observation, uint16_t elapsed);

/* Call it after hde_act if another action was sent than the policy's own, since a servo's next step is from there.
 * The action must be finite. */
HDE_API void hde_acted(const hde_policy *policy, int16_t *work, const float *action);
#endif

#if HDE_TRIPS
/* `states` has one element for each trip. Reset them each time that the robot is armed. */
HDE_API void hde_reset_trips(const hde_trips *trips, hde_trip_state *states);

/* Call it on each sample, before acting on it. The readings must be finite, and `applied` is what the motors had until
 * now. Unless all is well, make the robot safe: `channel` is then the reading at fault. */
HDE_API hde_verdict hde_check_trips(const hde_trips *trips, hde_trip_state *states, const float *observation,
                                    const float *applied, uint16_t elapsed, uint16_t *channel);
#endif

/* Runs the file's known-answer test, with `observation` and `action` as scratch, and then resets `work`. */
HDE_API hde_status hde_self_test(const hde_policy *policy, int16_t *work, float *observation, float *action);

HDE_API hde_action_channel hde_action_at(const hde_policy *policy, uint16_t index);

#if HDE_SET_POINTS
/* The rules of observation[policy->sensors + index]. */
HDE_API hde_set_point hde_set_point_at(const hde_policy *policy, uint8_t index);
#endif

/* Adds one byte to a CRC-32 as zlib computes it. Start from 0. */
HDE_API uint32_t hde_crc32(uint32_t crc, uint8_t byte);

#ifdef __cplusplus
}
#endif

#endif
