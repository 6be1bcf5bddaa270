/* A critic's forward and backward passes, a tile of rows at a time so that they stay in cache. */

/* A layer's outputs from its saved values. NaN passes, so divergence is noticed. */
INLINE void NAME(activations)(const Shape *shape, const float *saved, float *to, int count) {
    const float floor = shape->uses_tanh ? -1 : 0;
    for (int i = 0; i < count; i++) to[i] = saved[i] < floor ? floor : saved[i];
}

/* A power of two times a short series, for x within ±80. */
INLINE float NAME(exponential)(float x) {
    const Bits power = {x * 1.44269504f + ROUNDER};
    const float r = x - (power.value - ROUNDER) * 0.693147181f;
    const Bits scale = {.bits = (power.bits + 127) << 23};
    const float series =
        1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
    return series * scale.value;
}

INLINE void NAME(squash)(float *values, int count) {
    for (int i = 0; i < count; i++) {
        const float grown = NAME(exponential)(2 * (values[i] < -9 ? -9 : values[i] > 9 ? 9 : values[i]));
        values[i] = (grown - 1) / (grown + 1);
    }
}

/* The least odds are e^-30 of the best, since products of smaller ones would be subnormal, and slow. */
INLINE void NAME(softmax)(float *row, int width) {
    float largest[LANES];
    AT(largest) = AT(row);
    for (int j = LANES; j < width; j += LANES) {
        for (int i = 0; i < LANES; i++) largest[i] = row[j + i] > largest[i] ? row[j + i] : largest[i];
    }
    for (int i = 1; i < LANES; i++) largest[0] = largest[i] > largest[0] ? largest[i] : largest[0];
    const float top = largest[0];
    for (int j = 0; j < width; j++) row[j] = NAME(exponential)(row[j] - top < -30 ? -30 : row[j] - top);
    const float inverse = 1 / (NAME(mean)(row, width) * (float)width);
    for (int j = 0; j < width; j += LANES) AT(row + j) *= inverse;
}

/* The gradient at a categorical critic's logits: of its cross-entropy to `targets`, or without them of its value. */
INLINE void NAME(by_logits)(const Shape *shape, const float *odds, const float *by_values, const float *targets,
                            int rows, float *by) {
    const int width = shape->widths[shape->hidden_layers];
    const float spread = TARGET_SPREAD * (shape->bins[1] - shape->bins[0]), sharpness = -0.5f / (spread * spread);
    for (int i = 0; i < rows; i++, odds += width, by += width) {
        if (targets) {
            const float target = fabsf(targets[i]) > VALUE_LIMIT ? copysignf(VALUE_LIMIT, targets[i]) : targets[i];
            for (int j = 0; j < width; j += LANES)
                AT(by + j) = sharpness * (AT(shape->bins + j) - target) * (AT(shape->bins + j) - target);
            NAME(softmax)(by, width);
            for (int j = 0; j < width; j += LANES) AT(by + j) = by_values[i] * (AT(odds + j) - AT(by + j));
        } else {
            const float value = NAME(dot)(odds, shape->bins, width);
            for (int j = 0; j < width; j += LANES)
                AT(by + j) = by_values[i] * AT(odds + j) * (AT(shape->bins + j) - value);
        }
    }
}

INLINE void NAME(normalise)(float *values, int rows, int width) {
    float *inverse_deviations = values + TILE * width;
    for (int i = 0; i < rows; i++) {
        float *row = values + i * width;
        const float mean = NAME(mean)(row, width);
        for (int j = 0; j < width; j += LANES) AT(row + j) -= mean;
        inverse_deviations[i] = NAME(dot)(row, row, width) / (float)width + LAYER_NORM_EPSILON;
    }
    for (int i = 0; i < rows; i++) {
        const float inverse = inverse_deviations[i] = 1 / sqrtf(inverse_deviations[i]);
        for (int j = 0; j < width; j += LANES) AT(values + i * width + j) *= inverse;
    }
}

/* `saved` gets each hidden layer's tanh, or its normalised values and then their rows' inverse deviations. */
static TARGET void NAME(forward)(const Shape *shape, const float *parameters, const float *x, int rows, float *saved,
                                 float *hidden, float *values) {
    int before = shape->widths[0];
    for (int layer = 1; layer <= shape->hidden_layers; layer++) {
        const int width = shape->widths[layer];
        for (int i = 0; i < rows; i++) memcpy(saved + i * width, parameters + before * width, sizeof(float) * width);
        NAME(multiply)(rows, before, width, layer == 1 ? x : hidden, before, 1, parameters, saved);
        if (shape->is_categorical && layer == shape->hidden_layers) {
            for (int i = 0; i < rows; i++) {
                NAME(softmax)(saved + i * width, width);
                values[i] = NAME(dot)(saved + i * width, shape->bins, width);
            }
            return;
        }
        if (shape->uses_tanh) {
            NAME(squash)(saved, rows * width);
        } else {
            NAME(normalise)(saved, rows, width);
        }
        NAME(activations)(shape, saved, hidden, rows * width);
        parameters += (before + 1) * width;
        saved += TILE * (width + 1);
        before = width;
    }
    for (int i = 0; i < rows; i++) values[i] = NAME(dot)(hidden + i * before, parameters, before) + parameters[before];
}

/* Takes the gradient `by` back through ReLU and LayerNorm, in place. */
INLINE void NAME(unnormalise)(const float *saved, float *by, int rows, int width) {
    for (int i = 0; i < rows * width; i++) by[i] = saved[i] > 0 ? by[i] : 0;
    for (int i = 0; i < rows; i++) {
        const float *normalised = saved + i * width, inverse = saved[TILE * width + i];
        float *row = by + i * width;
        const float mean = NAME(mean)(row, width), along = NAME(dot)(row, normalised, width) / (float)width;
        for (int j = 0; j < width; j += LANES)
            AT(row + j) = (AT(row + j) - mean - along * AT(normalised + j)) * inverse;
    }
}

/* Adds to `by_parameters` and writes `by_x`; either may be NULL. `scratch` holds three tiles. */
static TARGET void NAME(backward)(const Shape *shape, const float *parameters, const float *transposed, const float *x,
                                  int rows, const float *saved, const float *by_values, const float *targets,
                                  float *scratch, float *by_parameters, float *by_x) {
    float *by = scratch, *by_before = by + TILE * shape->widest, *hidden = by_before + TILE * shape->widest, *swap;
    int width = shape->widths[shape->hidden_layers], at = shape->parameters;
    saved += shape->saved_per_tile - TILE * (width + 1);
    transposed += shape->transposed;
    if (!shape->is_categorical) {
        at -= width + 1;
        for (int i = 0; i < rows; i++) {
            for (int j = 0; j < width; j += LANES) AT(by + i * width + j) = by_values[i] * AT(parameters + at + j);
        }
        if (by_parameters) {
            NAME(activations)(shape, saved, hidden, rows * width);
            NAME(multiply)(1, rows, width, by_values, 0, 1, hidden, by_parameters + at);
            for (int i = 0; i < rows; i++) by_parameters[at + width] += by_values[i];
        }
    }
    for (int layer = shape->hidden_layers; layer >= 1; layer--) {
        const int before = shape->widths[layer - 1], padded = pad_width(before);
        if (shape->is_categorical && layer == shape->hidden_layers) {
            NAME(by_logits)(shape, saved, by_values, targets, rows, by);
        } else if (shape->uses_tanh) {
            for (int i = 0; i < rows * width; i++) by[i] *= 1 - saved[i] * saved[i];
        } else {
            NAME(unnormalise)(saved, by, rows, width);
        }
        at -= (before + 1) * width;
        transposed -= width * padded;
        if (layer > 1) saved -= TILE * (before + 1);
        if (by_parameters) {
            const float one = 1;
            if (layer > 1) NAME(activations)(shape, saved, hidden, rows * before);
            NAME(multiply)(before, rows, width, layer > 1 ? hidden : x, 1, before, by, by_parameters + at);
            NAME(multiply)(1, rows, width, &one, 0, 0, by, by_parameters + at + before * width);
        }
        if (layer == 1 && !by_x) return;
        memset(by_before, 0, sizeof(float) * rows * padded);
        NAME(multiply)(rows, width, padded, by, width, 1, transposed, by_before);
        swap = by, by = by_before, by_before = swap;
        width = before;
    }
    for (int i = 0; i < rows; i++) memcpy(by_x + i * width, by + i * pad_width(width), sizeof(float) * width);
}
