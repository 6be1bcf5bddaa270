/* The board's side of the hdedge link: C99, no heap. docs/protocol.md specifies what it sends and when it trips.
 *
 *     static hde_link link;             zeroed
 *     link.board = ...;                 the hardware, the robot's declarations and the buffers
 *     hde_link_start(&link);
 *     for (;;) { hde_link_poll(&link); feed the hardware watchdog; }
 *
 * A board without a policy is a robot that a host drives. A board with one runs it alone while its arm input is on,
 * and answers a host's hardware-in-the-loop (HIL) test. Call nothing here from an interrupt.
 */
#ifndef HDE_LINK_H
#define HDE_LINK_H

#include "hde_frame.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The link sends numbers as they lie in memory, so it needs a little-endian processor."
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifndef HDE_SERVOS
#define HDE_SERVOS 1 /* 0 leaves out the code for position servos */
#endif

#define HDE_PROTOCOL_VERSION 1
#define HDE_HEADER_BYTES 7
#define HDE_STATUS_BYTES 20
#define HDE_CHUNK_BYTES 32

/* The sizes of hde_board's `received` and `sending`. Count the set-points of its policy among the observations. */
#define HDE_LARGER(a, b) ((a) > (b) ? (a) : (b))
#define HDE_BODY_BYTES(numbers) HDE_LARGER(4 * (numbers), 4 + HDE_CHUNK_BYTES)
#define HDE_RECEIVED_BYTES(observations, actions) \
    HDE_READER_BYTES(HDE_HEADER_BYTES + HDE_BODY_BYTES(HDE_LARGER(observations, actions)))
#define HDE_SENDING_BYTES(observations, actions) \
    HDE_WRITER_BYTES(HDE_HEADER_BYTES + HDE_STATUS_BYTES + HDE_BODY_BYTES((observations) + (actions)))

enum { HDE_DISARMED, HDE_ARMED, HDE_PAUSED, HDE_TRIPPED };

enum {
    HDE_TRIP_NONE,
    HDE_TRIP_SILENCE,
    HDE_TRIP_READING_NOT_FINITE,
    HDE_TRIP_READING_OUT_OF_LIMITS,
    HDE_TRIP_STOP_INPUT,
    HDE_TRIP_ACTION_NOT_FINITE,
    HDE_TRIP_NEW_HOST,
    HDE_TRIP_BAD_POLICY,
    HDE_TRIP_READING_STUCK,
    HDE_TRIP_FEATURE_OUT_OF_RANGE,
    HDE_TRIP_SERVO_OUT_OF_BOUNDS
};

enum { HDE_ARM_INPUT = 1, HDE_STOP_INPUT = 2 };

/* In hde_board's `watchdog`. Each is also its flag in the greeting. */
enum { HDE_WATCHDOG_RUNS = 8, HDE_WATCHDOG_ABSENT = 16 };

typedef struct {
    uint32_t safe_mode; /* hde_safe_mode. The board does not arm while one is HDE_SAFE_UNDECLARED */
    float safe_value;   /* within the action's bounds. Where the slew limit starts, unless a servo is read */
    float slew;         /* the largest change in one control period, or 0 for no limit */
} hde_motor;

typedef struct {
    float low, high;
} hde_limits;

#define HDE_NO_LIMITS {-3.4028234e38f, 3.4028234e38f}

/* In hde_board's `servos`, in the place of the reading that says where a position servo is. */
#define HDE_NOT_A_SERVO 0xFFFFu
#define HDE_BLIND_SERVO 0xFFFEu

/* What the board keeps of one set-point. It is private. */
typedef struct {
    float value, wanted;
    uint32_t refreshed_at;
    uint8_t source;
} hde_set_point_state;

/* No callback may wait. */
typedef struct {
    uint32_t (*micros)(void);                                /* may wrap */
    int (*read)(void);                                       /* the next byte, or -1 */
    uint16_t (*write)(const uint8_t *bytes, uint16_t count); /* returns how many it took; the rest stay put */
    uint8_t (*inputs)(void);                                 /* HDE_ARM_INPUT | HDE_STOP_INPUT, for those that are on */
    void (*sense)(float *observation);                       /* a channel that it leaves unset is NaN */
    void (*drive)(uint16_t motor, float value, uint8_t powered); /* not called for a motor that holds */

    float *observation; /* observations + 2 * actions floats */
    uint8_t *received, *sending;

    const hde_motor *motors;  /* HDE_FLASH, one for each action */
    const hde_limits *limits; /* HDE_FLASH, one for each observation */
    const uint8_t *interface; /* HDE_FLASH, a policy file's IFCE section. It may lie inside `policy` */
    size_t interface_size;
    const uint8_t *policy; /* HDE_FLASH, or NULL */
    size_t policy_size;
    int16_t *policy_ram; /* the policy's work area. What is left over takes an uploaded policy */
    size_t policy_ram_bytes;

    uint32_t timeout_us; /* of silence from the host, below 2^31 */
    uint32_t baud;       /* only reported. 0 if the line has none */
    uint8_t lockstep;    /* for simulations: while armed, time advances with each command */
    uint8_t watchdog;    /* HDE_WATCHDOG_RUNS or HDE_WATCHDOG_ABSENT, or 0 to say neither. May be set after the start */

    const uint16_t *servos;      /* HDE_FLASH, one for each action, or NULL if none is a position servo */
    const uint8_t *trips;        /* HDE_FLASH, a policy file's TRIP section, or NULL. A policy may have no others */
    hde_trip_state *trip_states; /* one for each trip */
    uint16_t trip_count;

#if HDE_SET_POINTS /* for a board with a policy that has set-points. Any other leaves these zero */
    uint8_t set_point_count;
    hde_set_point_state *set_point_states; /* one for each set-point, zeroed */
    float *steered_observation;            /* observations + set_point_count floats */
    void (*steer)(float *set_points);      /* refreshes those that it sets. May be NULL */
    const uint8_t *set_point_section;      /* HDE_FLASH, the SETP section of `policy`. An upload may have no other */
    size_t set_point_section_size;
#endif

    hde_step_function *policy_step; /* compiled for `policy` alone, or NULL */
} hde_board;

/* Sent as it lies in memory. */
typedef struct {
    uint32_t time_us;     /* when the latest sample was taken */
    uint32_t latency_us;  /* from sample to actuation; in HIL, the compute time; after a silence, its length */
    uint16_t lateness_us; /* of the latest sample */
    uint16_t missed;      /* periods, while armed, that had no action */
    uint16_t rejected;    /* frames that were damaged or stale */
    uint16_t channel;     /* the one that caused the trip */
    uint8_t state, trip;
    uint8_t episode; /* counts each arming and resuming */
    uint8_t result;  /* of the latest request */
} hde_link_status;

/* Fill `board` and read `status`. The rest is private, and comes first because AVR reaches only 64 bytes cheaply. */
typedef struct {
    hde_link_status status;
    uint32_t now, due, heard_at, period_us, timeout_us;
    float *action, *applied;
    uint16_t observations, actions, sample_number, request_number;
    uint8_t request, owes_reply, owes_sample, awaits_command, step_is_due, watched, in_hil, has_policy, may_arm;
    uint8_t is_driving, has_driven, has_waited;
    uint16_t sent;
    hde_board board;
    uint32_t connection, arm_input_on_at, approach_left_us;
    size_t describe_at;
    hde_frame_reader reader;
    hde_frame_writer writer;
    int16_t *work;
    hde_policy policy;
} hde_link;

/* Applies the safe action, and then checks the policy. If that fails, the board is tripped and never arms. */
void hde_link_start(hde_link *link);

/* Does what is due, and never waits. Returns the microseconds for which the caller may sleep if no byte arrives. */
uint16_t hde_link_poll(hde_link *link);

#ifdef __cplusplus
}
#endif

#endif
