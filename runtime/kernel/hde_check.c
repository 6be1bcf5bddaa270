/* CRC-32, and the known-answer test that proves a build computes what the exporter computed. */
#include "hde_bytes.h"

#define HDE_TEST_STEPS 16

HDE_API uint32_t hde_crc32(uint32_t crc, uint8_t byte) {
    uint8_t bit;
    crc = ~crc ^ byte;
    for (bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xEDB88320UL : crc >> 1;
    return ~crc;
}

HDE_API hde_status hde_self_test(const hde_policy *policy, int16_t *work, float *observation, float *action) {
    const uint8_t memory = policy->memory;
    uint32_t random = hde_u32(memory, policy->known_answer), crc = 0;
    uint16_t i;
    uint8_t step, byte;
    hde_reset(policy, work);
    for (step = 0; step < HDE_TEST_STEPS; step++) {
        for (i = 0; i < policy->observations; i++) {
            const uint8_t *range = policy->ranges + 8 * (size_t)i;
            random = random * 1664525UL + 1013904223UL;
            observation[i] = hde_between(hde_f32(memory, range), hde_f32(memory, range + 4),
                                         (float)(int32_t)(random >> 17) * (1.0f / 32768));
        }
        if (hde_act(policy, work, observation, action) != HDE_OK) return HDE_SELF_TEST_FAILED;
        for (i = 0; i < policy->actions; i++) {
            uint32_t bits = hde_bits(action[i]);
            for (byte = 0; byte < 4; byte++, bits >>= 8) crc = hde_crc32(crc, (uint8_t)bits);
        }
    }
    hde_reset(policy, work);
    return crc == hde_u32(memory, policy->known_answer + 4) ? HDE_OK : HDE_SELF_TEST_FAILED;
}
