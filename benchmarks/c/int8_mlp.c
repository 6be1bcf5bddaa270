/* The baseline of instructions.py: a ReLU MLP with two hidden layers and int8 weights. Every size is a constant, and
 * a layer is rescaled by one shift, which is the least that it can cost. mlp_data.h has the sizes and the weights.
 *
 * With SHARED_LOOPS it multiplies with hdedge's own inner loops, six rows at a time. Otherwise it takes one unrolled
 * row at a time, with SMLAD where there is one. */
#define HDE_API static inline
#define HDE_ONLY_POLICY 0
#define HDE_KNOWN_BASE
#include "hde_block.h"
#include "mlp_data.h"

#define INLINE static inline __attribute__((always_inline))

#ifdef __ARM_FEATURE_DSP
#include <arm_acle.h>
#define PAIRED(i) (((i) & ~3) | ((i) & 1) << 1 | ((i) & 2) >> 1) /* the order in which SXTB16 unpacks four weights */
#endif

#if defined(SHARED_LOOPS) || defined(__AVR__)
typedef int16_t activation;
#define ROWS HDE_GROUP
#define PLACE(i, count) (i)
INLINE void multiply(const int8_t *weights, uint8_t rows, const int16_t *x, int count, uint32_t *sums) {
    const hde_block block = {.weight_bytes = 1};
    hde_multiply(HDE_IN_FLASH, &block, (const uint8_t *)weights, rows, x, (uint16_t)count, sums);
}
#else
#define ROWS 1
#ifdef PAIRED
typedef int16_t activation;
#define PLACE(i, count) ((i) < (count) / 4 * 4 ? PAIRED(i) : (i))
#else
typedef int32_t activation; /* a Cortex-M0 loads a word in one instruction, and a signed half in two */
#define PLACE(i, count) (i)
#endif
INLINE void multiply(const int8_t *weights, uint8_t rows, const activation *x, int count, uint32_t *sums) {
    int32_t sum = 0;
    int i = 0;
    (void)rows;
    __asm__ volatile("" : "+r"(x)); /* or the compiler copies all of x to the stack */
#ifdef PAIRED
    HDE_UNROLL(16) for (; i + 4 <= count; i += 4) {
        const uint32_t four = HDE_WORD(weights + i);
        int32_t odd;
        __asm__("sxtb16 %0, %1, ror #8" : "=r"(odd) : "r"(four));
        sum = __smlad(__sxtb16((int32_t)four), (int32_t)HDE_WORD(x + i), sum);
        sum = __smlad(odd, (int32_t)HDE_WORD(x + i + 2), sum);
        __asm__ volatile("" : "+r"(sum) : : "memory"); /* or it loads far ahead, and spills */
    }
    weights += i, x += i, count -= i, i = 0;
#endif
    HDE_UNROLL(64) for (; i < count; i++) {
        if (i && i % 32 == 0) { /* the reach of a load's offset */
            weights += 32, x += 32;
            __asm__ volatile("" : "+r"(weights), "+r"(x));
        }
#ifdef PAIRED
        sum += weights[i % 32] * x[i % 32];
#else /* GCC takes eight instructions for these five */
        int32_t weight, input;
        __asm__ volatile(".syntax unified\n ldrb %1, %3\n sxtb %1, %1\n ldr %2, %4\n muls %1, %2\n adds %0, %1"
                         : "+l"(sum), "=&l"(weight), "=&l"(input)
                         : "m"(weights[i % 32]), "m"(x[i % 32])
                         : "cc");
#endif
    }
    *sums = (uint32_t)sum;
}
#endif

INLINE int16_t saturate(int32_t value, int32_t low) {
#ifdef __ARM_FEATURE_DSP
    return (int16_t)(low ? __ssat(value, 8) : (int32_t)__usat(value, 7));
#else
    return (int16_t)(value < low ? low : value > 127 ? 127 : value);
#endif
}

INLINE void some_rows(const int8_t *weights, const int32_t *bias, int first, uint8_t rows, const activation *x,
                      int count, int is_hidden, activation *y) {
    uint32_t sums[ROWS];
    uint8_t i;
    multiply(weights + first * count, rows, x, count, sums);
    HDE_UNROLL(8) for (i = 0; i < rows; i++) {
        const int32_t sum = (int32_t)(sums[i] + hde_u32(HDE_IN_FLASH, (const uint8_t *)(bias + first + i)));
        y[is_hidden ? PLACE(first + i, HIDDEN) : first + i] = saturate(sum >> SHIFT, is_hidden ? 0 : -128);
    }
}

INLINE void layer(const int8_t *weights, const int32_t *bias, int rows, const activation *x, int count, int is_hidden,
                  activation *y) {
    int first;
    for (first = 0; first + ROWS <= rows; first += ROWS) some_rows(weights, bias, first, ROWS, x, count, is_hidden, y);
    if (rows % ROWS) some_rows(weights, bias, first, rows % ROWS, x, count, is_hidden, y);
}

int policy_init(void) { return 0; }

/* The inputs must be within int8, so unlike hdedge it need not clamp them. */
__attribute__((noinline)) int policy_act_int(const int16_t *inputs, int16_t *levels) {
    static activation first[HIDDEN], second[HIDDEN];
#if ROWS == 1
    activation placed[INPUTS], outputs[OUTPUTS];
    int i;
    HDE_UNROLL(32) for (i = 0; i < INPUTS; i++) placed[PLACE(i, INPUTS)] = inputs[i];
#else
    const activation *placed = inputs;
    activation *outputs = levels;
#endif
    layer(weights0, bias0, HIDDEN, placed, INPUTS, 1, first);
    layer(weights1, bias1, HIDDEN, first, HIDDEN, 1, second);
    layer(weights2, bias2, OUTPUTS, second, HIDDEN, 0, outputs);
#if ROWS == 1
    HDE_UNROLL(32) for (i = 0; i < OUTPUTS; i++) levels[i] = (int16_t)outputs[i];
#endif
    return 0;
}

int policy_act(const float *observation, float *action) {
    int16_t inputs[INPUTS], levels[OUTPUTS];
    int i;
    for (i = 0; i < INPUTS; i++) {
        const float centered = observation[i] - hde_f32(HDE_IN_FLASH, (const uint8_t *)(center + i));
        inputs[i] = saturate(hde_truncate(centered * hde_f32(HDE_IN_FLASH, (const uint8_t *)(inv_scale + i))), -128);
    }
    policy_act_int(inputs, levels);
    for (i = 0; i < OUTPUTS; i++) action[i] = levels[i] * (1.0f / 128);
    return 0;
}
