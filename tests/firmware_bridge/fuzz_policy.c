/* Any bytes as a policy file. The size and the checksum are put right, so that the fuzzer gets past them. */
#include <stdlib.h>
#include <string.h>

#include "hde.h"

static void put_u32(uint8_t *at, uint32_t value) { memcpy(at, &value, sizeof value); }

static void run(const hde_policy *policy) {
    int16_t *work = malloc(policy->work_size * sizeof *work);
    float *observation = malloc(policy->observations * sizeof(float));
    float *action = malloc(policy->actions * sizeof(float));
    hde_trip_state *states = malloc(policy->trips.count * sizeof *states + 1);
    static const uint16_t gaps[] = {1, 0, 2, 65535};
    uint16_t i, step, channel_at_fault;
    hde_self_test(policy, work, observation, action);
    for (i = 0; i < policy->observations; i++) observation[i] = i % 2 ? 3e38f : -1.5f;
    for (i = 0; i < policy->set_points; i++) {
        const hde_set_point set_point = hde_set_point_at(policy, (uint8_t)i);
        if (!(set_point.low <= set_point.rest && set_point.rest <= set_point.high && set_point.rate >= 0)) abort();
    }
    hde_reset_trips(&policy->trips, states);
    for (step = 0; step < sizeof gaps / sizeof *gaps; step++) {
        observation[0] = 100.0f * step * step;
        if (hde_act_after(policy, work, observation, action, gaps[step]) != HDE_OK) break;
        hde_check_trips(&policy->trips, states, observation, action, gaps[step], &channel_at_fault);
        for (i = 0; i < policy->actions; i++) {
            const hde_action_channel channel = hde_action_at(policy, i);
            if (!(channel.low <= action[i] && action[i] <= channel.high)) abort();
        }
    }
    free(states);
    free(work);
    free(observation);
    free(action);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t *file = malloc(size ? size : 1);
    hde_policy policy;
    memcpy(file, data, size);
    if (hde_load(&policy, file, (uint32_t)size, HDE_IN_RAM) != HDE_OK && size >= 16) {
        uint32_t crc = 0;
        size_t at;
        put_u32(file + 8, (uint32_t)size);
        for (at = 0; at < size - 4; at++) crc = hde_crc32(crc, file[at]);
        put_u32(file + at, crc);
    }
    if (hde_load(&policy, file, (uint32_t)size, HDE_IN_RAM) == HDE_OK) run(&policy);
    free(file);
    return 0;
}
