/* An HD block's forward and backward passes on a tile of rows, and Adam. */

/* Turns each phase into its cosine, in place, and its sine. Taking out half turns leaves a short series. */
INLINE void NAME(turn)(float *restrict cosines, float *restrict sines, int count) {
    for (int i = 0; i < count; i++) {
        const Bits half_turns = {cosines[i] * 0.318309886f + ROUNDER};
        const float whole = half_turns.value - ROUNDER, r = cosines[i] - whole * 3.140625f - whole * 9.67653590e-4f;
        const float s = r * r;
        const float sine_tail = 1 / 120.f - s * (1 / 5040.f - s * (1 / 362880.f - s * (1 / 39916800.f)));
        const float cosine_tail = 1 / 24.f - s * (1 / 720.f - s * (1 / 40320.f - s * (1 / 3628800.f)));
        Bits sine = {r * (1 - s * (1 / 6.f - s * sine_tail))}, cosine = {1 - s * (1 / 2.f - s * cosine_tail)};
        sine.bits ^= half_turns.bits << 31;
        cosine.bits ^= half_turns.bits << 31;
        cosines[i] = cosine.value;
        sines[i] = sine.value;
    }
}

/* Some outputs of some rows. Blocks of them share their loads, which would otherwise take longer than the sums. */
INLINE void NAME(read_out)(const Block *block, int rows, int count, const float *waves, const float *readout,
                           float *outputs) {
    const int width = block->padded;
    Vector sums[WAVE_ROWS][2] = {0};
    for (int part = 0; part < 2; part++, waves += WAVE_TILE * width, readout += block->outputs * width) {
        for (int j = 0; j < width; j += LANES) {
            for (int i = 0; i < rows; i++) {
                for (int k = 0; k < count; k++) sums[i][k] += AT(waves + i * width + j) * AT(readout + k * width + j);
            }
        }
    }
    for (int i = 0; i < rows; i++) {
        for (int k = 0; k < count; k++) outputs[i * block->outputs + k] = NAME(total)(sums[i][k]);
    }
}

INLINE void NAME(read_out_rows)(const Block *block, int rows, const float *waves, float *outputs) {
    int k = 0;
    for (; k + 2 <= block->outputs; k += 2) {
        NAME(read_out)(block, rows, 2, waves, block->readout + k * block->padded, outputs + k);
    }
    if (k < block->outputs) NAME(read_out)(block, rows, 1, waves, block->readout + k * block->padded, outputs + k);
}

/* `waves` gets a tile of cosines, then a tile of sines. */
static TARGET void NAME(waves_forward)(const Block *block, const float *x, int rows, float *waves, float *outputs) {
    const int width = block->padded, count = block->outputs;
    memset(waves, 0, sizeof(float) * rows * width);
    NAME(multiply)(rows, block->inputs, width, x, block->inputs, 1, block->phi, waves);
    NAME(turn)(waves, waves + WAVE_TILE * width, rows * width);
    int i = 0;
    for (; i + WAVE_ROWS <= rows; i += WAVE_ROWS) {
        NAME(read_out_rows)(block, WAVE_ROWS, waves + i * width, outputs + i * count);
    }
    for (; i < rows; i++) NAME(read_out_rows)(block, 1, waves + i * width, outputs + i * count);
}

/* The gradient of some rows' phases, from that of their outputs. */
INLINE void NAME(back_to_phases)(const Block *block, int rows, const float *waves, const float *by_outputs,
                                 float *by_phases) {
    const int width = block->padded, count = block->outputs;
    const float *w_re = block->readout, *w_im = w_re + count * width, *sines = waves + WAVE_TILE * width;
    for (int j = 0; j < width; j += LANES) {
        Vector by_cosine[WAVE_ROWS] = {0}, by_sine[WAVE_ROWS] = {0};
        for (int k = 0; k < count; k++) {
            for (int i = 0; i < rows; i++) {
                by_cosine[i] += by_outputs[i * count + k] * AT(w_re + k * width + j);
                by_sine[i] += by_outputs[i * count + k] * AT(w_im + k * width + j);
            }
        }
        for (int i = 0, at = j; i < rows; i++, at += width) {
            AT(by_phases + at) = by_sine[i] * AT(waves + at) - by_cosine[i] * AT(sines + at);
        }
    }
}

/* Adds to the block's gradients. */
static TARGET void NAME(waves_backward)(const Block *block, const float *x, int rows, const float *waves,
                                        const float *by_outputs) {
    const int width = block->padded, count = block->outputs;
    float *by = block->scratch;
    for (int part = 0; part < 2; part++) {
        NAME(multiply)(count, rows, width, by_outputs, 1, count, waves + part * WAVE_TILE * width,
                       block->by_readout + part * count * width);
    }
    int i = 0;
    for (; i + WAVE_ROWS <= rows; i += WAVE_ROWS) {
        NAME(back_to_phases)(block, WAVE_ROWS, waves + i * width, by_outputs + i * count, by + i * width);
    }
    for (; i < rows; i++) NAME(back_to_phases)(block, 1, waves + i * width, by_outputs + i * count, by + i * width);
    NAME(multiply)(block->inputs, rows, width, x, 1, block->inputs, by, block->by_phi);
}

static TARGET float NAME(squared_norm)(const float *values, Py_ssize_t count) {
    Vector sum = {0};
    float rest = 0;
    for (; count >= LANES; count -= LANES, values += LANES) sum += AT(values) * AT(values);
    while (count--) rest += values[count] * values[count];
    return NAME(total)(sum) + rest;
}

static TARGET void NAME(adam)(AdamStep step, Py_ssize_t count, float *restrict weights, const float *restrict gradient,
                              float *restrict first, float *restrict second) {
    for (Py_ssize_t i = 0; i < count; i++) {
        const float slope = gradient[i] * step.gradient_scale;
        const float mean = 0.9f * first[i] + 0.1f * slope, square = 0.999f * second[i] + 0.001f * slope * slope;
        /* Moments that decay into subnormal numbers would slow every step. */
        first[i] = fabsf(mean) < 1e-30f ? 0 : mean;
        second[i] = square < 1e-30f ? 0 : square;
        weights[i] = weights[i] * step.kept - step.rate * mean / (sqrtf(square) * step.second_correction + step.eps);
    }
}
