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

/* `waves` gets a tile of cosines, then a tile of sines. */
static TARGET void NAME(waves_forward)(const Block *block, const float *x, int rows, float *waves, float *outputs) {
    const int width = block->padded, count = block->outputs;
    float *sines = waves + WAVE_TILE * width;
    memset(waves, 0, sizeof(float) * rows * width);
    NAME(multiply)(rows, block->inputs, width, x, block->inputs, 1, block->phi, waves);
    NAME(turn)(waves, sines, rows * width);
    for (int i = 0; i < rows; i++) {
        for (int output = 0; output < count; output++) {
            const float *w_re = block->readout + output * width, *w_im = w_re + count * width;
            Vector real = {0}, imaginary = {0};
            for (int j = 0; j < width; j += LANES) {
                real += AT(waves + i * width + j) * AT(w_re + j);
                imaginary += AT(sines + i * width + j) * AT(w_im + j);
            }
            outputs[i * count + output] = NAME(total)(real + imaginary);
        }
    }
}

/* Adds to the block's gradients. */
static TARGET void NAME(waves_backward)(const Block *block, const float *x, int rows, const float *waves,
                                        const float *by_outputs) {
    const int width = block->padded, count = block->outputs, tile = WAVE_TILE * width;
    float *by = memset(block->scratch, 0, sizeof(float) * 2 * tile);
    for (int part = 0; part < 2; part++) {
        const int at = part * count * width;
        NAME(multiply)(count, rows, width, by_outputs, 1, count, waves + part * tile, block->by_readout + at);
        NAME(multiply)(rows, count, width, by_outputs, count, 1, block->readout + at, by + part * tile);
    }
    for (int i = 0; i < rows * width; i += LANES) {
        AT(by + i) = AT(by + tile + i) * AT(waves + i) - AT(by + i) * AT(waves + tile + i);
    }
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
