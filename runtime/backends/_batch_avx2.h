/* `act_batch` for a base alone, eight rows at a time with one row in each lane. It gives the same bits as hde_act. */
#include "hde_block.h"

#ifdef HDE_AVX2_PATH
#define LANES 8

static int can_act_in_lanes(const hde_policy *policy) {
    if (policy->front_end || policy->set_points || policy->contract) return 0;
    return policy->base.uses_vectors && !policy->base.layers;
}

/* The block as pairs of int16, which one instruction multiplies with a pair of inputs or with a wave. */
typedef struct {
    int32_t table[256];      /* cosine and sine */
    int32_t *phi, *readout;  /* D x pairs, and outputs x D */
    int32_t *inputs, *waves; /* pairs x LANES, and D x LANES */
    size_t pairs;
} Lanes;

static int32_t pair_of(int32_t low, int32_t high) { return (int32_t)((uint16_t)low | (uint32_t)high << 16); }

static int32_t weight_at(const hde_block *block, const uint8_t *weights, size_t index) {
    return block->weight_bytes == 1 ? (int8_t)weights[index] : (int16_t)hde_u16(HDE_IN_RAM, weights + 2 * index);
}

/* One allocation, for PyMem_Free. */
static Lanes *new_lanes(const hde_block *block) {
    const size_t inputs = block->inputs, dimensions = block->dimensions, pairs = (inputs + 1) / 2;
    const size_t padded_pairs = (pairs + 3) / 4 * 4;
    const size_t words = dimensions * (pairs + block->outputs) + LANES * (padded_pairs + dimensions + 1);
    Lanes *lanes = PyMem_Malloc(sizeof *lanes + 4 * words);
    size_t i, d;
    if (!lanes) return NULL;
    lanes->pairs = pairs;
    lanes->phi = (int32_t *)(lanes + 1);
    lanes->readout = lanes->phi + dimensions * pairs;
    lanes->inputs = lanes->readout + dimensions * block->outputs;
    lanes->inputs += -(uintptr_t)lanes->inputs % 32 / 4; /* so that no vector straddles two cache lines */
    lanes->waves = lanes->inputs + LANES * padded_pairs;
    for (i = 0; i < 256; i++) lanes->table[i] = pair_of(hde_sine[i + 64], hde_sine[i]);
    for (d = 0; d < dimensions; d++) {
        for (i = 0; i < inputs; i += 2) {
            const int32_t second = i + 1 < inputs ? weight_at(block, block->phi, d * inputs + i + 1) : 0;
            lanes->phi[d * pairs + i / 2] = pair_of(weight_at(block, block->phi, d * inputs + i), second);
        }
    }
    for (i = 0; i < dimensions * block->outputs; i++) {
        lanes->readout[i] =
            pair_of(weight_at(block, block->readout, 2 * i), weight_at(block, block->readout, 2 * i + 1));
    }
    return lanes;
}

/* The rows share each load of the values. */
HDE_AVX2 __attribute__((always_inline)) void multiply_lanes(const int32_t *weights, size_t rows, const int32_t *values,
                                                            size_t count, __m256i *sums) {
    size_t at, row;
    HDE_EACH_ROW(row, HDE_GROUP) sums[row] = _mm256_setzero_si256();
    for (at = 0; at < count; at++) {
        const __m256i value = hde_load_256(values + LANES * at);
        HDE_EACH_ROW(row, rows) {
            const __m256i pair = _mm256_set1_epi32(weights[row * count + at]);
            sums[row] = _mm256_add_epi32(sums[row], _mm256_madd_epi16(value, pair));
        }
    }
}

HDE_AVX2 __attribute__((always_inline)) void encode_lanes(const hde_block *block, const Lanes *lanes, size_t first,
                                                          size_t rows) {
    __m256i sums[HDE_GROUP];
    size_t row;
    multiply_lanes(lanes->phi + first * lanes->pairs, rows, lanes->inputs, lanes->pairs, sums);
    HDE_EACH_ROW(row, rows) {
        const __m256i phase = _mm256_srlv_epi32(sums[row], _mm256_set1_epi32(block->phase_shift));
        const __m256i entries = _mm256_i32gather_epi32(lanes->table, hde_table_index_avx2(phase), 4);
        _mm256_storeu_si256((__m256i *)(lanes->waves + LANES * (first + row)), hde_interpolate_avx2(entries, phase));
    }
}

HDE_AVX2 __m256i clamp_lanes(__m256i value, int limit) {
    return _mm256_max_epi32(_mm256_min_epi32(value, _mm256_set1_epi32(limit)), _mm256_set1_epi32(-limit));
}

HDE_AVX2 __m256i squash_lanes(__m256i value) {
    const __m256i magnitude = _mm256_abs_epi32(clamp_lanes(value, HDE_TANH_STEPS * 256 - 1));
    const __m256i entries =
        _mm256_i32gather_epi32((const int *)(const void *)hde_tanh, _mm256_srli_epi32(magnitude, 8), 2);
    const __m256i below = _mm256_and_si256(entries, _mm256_set1_epi32(0xFFFF));
    const __m256i rise = _mm256_mullo_epi32(_mm256_sub_epi32(_mm256_srli_epi32(entries, 16), below),
                                            _mm256_and_si256(magnitude, _mm256_set1_epi32(255)));
    const __m256i level = _mm256_add_epi32(below, _mm256_srai_epi32(_mm256_add_epi32(rise, _mm256_set1_epi32(128)), 8));
    return _mm256_sign_epi32(level, value);
}

HDE_AVX2 __m256 continuous_lanes(const hde_block *block, const hde_action_channel *channel, size_t output,
                                 __m256i sum) {
    const __m256i coarse = clamp_lanes(_mm256_srav_epi32(sum, _mm256_set1_epi32(block->shift[output])), 32767);
    const __m256i multiplier = _mm256_set1_epi32(hde_u16(HDE_IN_RAM, block->multiplier + 2 * output));
    const __m256i value = _mm256_srai_epi32(_mm256_madd_epi16(coarse, multiplier), 12);
    const __m256i level = block->squash ? squash_lanes(value) : clamp_lanes(value, HDE_FULL_SCALE);
    const __m256i full_scale = _mm256_set1_epi32(HDE_FULL_SCALE);
    const __m256 high = _mm256_set1_ps(channel->high);
    __m256 action =
        _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_add_epi32(level, full_scale)), _mm256_set1_ps(1.0f / 32768));
    __asm__("" : "+x"(action)); /* as hde_rounded */
    action = _mm256_mul_ps(_mm256_set1_ps(channel->high - channel->low), action);
    __asm__("" : "+x"(action));
    action = _mm256_add_ps(_mm256_set1_ps(channel->low), action);
    return _mm256_blendv_ps(action, high, _mm256_or_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(level, full_scale)),
                                                       _mm256_cmp_ps(high, action, _CMP_LT_OQ)));
}

HDE_AVX2 void read_out_lanes(const hde_policy *policy, const Lanes *lanes, float *actions) {
    const hde_block *block = &policy->base;
    __m256i sums[HDE_GROUP], best = _mm256_setzero_si256();
    size_t output = 0, lane;
    uint16_t index, choice;
    for (index = 0; index < policy->actions; index++) {
        const hde_action_channel channel = hde_read_action(policy, index);
        __m256 action = _mm256_setzero_ps();
        for (choice = 0; choice < hde_output_count(&channel); choice++, output++) {
            __m256i sum;
            if (output % HDE_GROUP == 0) {
                __m256i in_registers[HDE_GROUP];
                multiply_lanes(lanes->readout + output * block->dimensions, block->outputs - output, lanes->waves,
                               block->dimensions, in_registers);
                HDE_EACH_ROW(lane, HDE_GROUP) sums[lane] = in_registers[lane];
            }
            sum = _mm256_add_epi32(sums[output % HDE_GROUP],
                                   _mm256_set1_epi32(hde_biased(HDE_IN_RAM, block, (uint16_t)output, 0)));
            if (channel.discrete) { /* a tie goes to the first */
                const __m256i is_best = choice ? _mm256_cmpgt_epi32(sum, best) : _mm256_set1_epi32(-1);
                best = _mm256_blendv_epi8(best, sum, is_best);
                action = _mm256_blendv_ps(action, _mm256_set1_ps((float)((int32_t)channel.low + choice)),
                                          _mm256_castsi256_ps(is_best));
            } else {
                action = continuous_lanes(block, &channel, output, sum);
            }
        }
        for (lane = 0; lane < LANES; lane++) actions[lane * policy->actions + index] = action[lane];
    }
}

/* Scales eight inputs of each row, and turns them so that each of their four pairs fills a vector. */
HDE_AVX2 void scale_lanes(const hde_block *block, const float *rows, int at, int32_t *pairs) {
    const hde_scales_avx2 scales = hde_read_scales_avx2(block, at, block->inputs);
    __m256i *to = (__m256i *)(void *)pairs, packed[4], first, second;
    int i;
    for (i = 0; i < 4; i++) { /* pairs 0 and 1 of two rows, and then their pairs 2 and 3 */
        packed[i] = _mm256_packs_epi32(hde_scale_eight_avx2(&scales, rows + 2 * i * block->inputs, at),
                                       hde_scale_eight_avx2(&scales, rows + (2 * i + 1) * block->inputs, at));
    }
#define PICK(i, pattern) \
    _mm256_castps_si256(_mm256_shuffle_ps(_mm256_castsi256_ps(packed[i]), _mm256_castsi256_ps(packed[i + 1]), pattern))
    for (i = 0; i < 2; i++) {
        first = i ? PICK(0, 0xDD) : PICK(0, 0x88);
        second = i ? PICK(2, 0xDD) : PICK(2, 0x88);
        _mm256_storeu_si256(to + i, _mm256_permute2x128_si256(first, second, 0x20));
        _mm256_storeu_si256(to + i + 2, _mm256_permute2x128_si256(first, second, 0x31));
    }
}

/* The same loop, in vectors twice as wide. */
HDE_AVX2 int all_finite_avx2(const float *values, size_t count) { return hde_all_finite(values, count); }

/* For LANES finite rows. */
HDE_AVX2 void act_in_lanes(const hde_policy *policy, const Lanes *lanes, const float *rows, float *actions) {
    const hde_block *block = &policy->base;
    size_t i;
    for (i = 0; i < block->inputs; i += 8) scale_lanes(block, rows, (int)i, lanes->inputs + LANES * i / 2);
    for (i = 0; i + HDE_GROUP <= block->dimensions; i += HDE_GROUP) encode_lanes(block, lanes, i, HDE_GROUP);
    if (i < block->dimensions) encode_lanes(block, lanes, i, block->dimensions - i);
    read_out_lanes(policy, lanes, actions);
}
#endif

static int all_finite(const float *values, size_t count) {
#ifdef HDE_AVX2_PATH
    if (hde_has_vectors()) return all_finite_avx2(values, count);
#endif
    return hde_all_finite(values, count);
}

/* Acts on as many of the first rows as it can take together, and returns how many. They must be finite. */
static size_t act_together(const hde_policy *policy, const float *rows, size_t count, float *actions) {
    size_t done = 0;
#ifdef HDE_AVX2_PATH
    Lanes *lanes = count >= 2 * LANES && can_act_in_lanes(policy) ? new_lanes(&policy->base) : NULL;
    for (; lanes && done + LANES <= count; done += LANES) {
        act_in_lanes(policy, lanes, rows + done * policy->observations, actions + done * policy->actions);
    }
    PyMem_Free(lanes);
#else
    (void)policy, (void)rows, (void)count, (void)actions;
#endif
    return done;
}
