/* A critic's forward and backward passes, a tile of rows at a time so that they stay in cache.
 * _fused.c includes this once for each instruction set, with NAME, TARGET, LANES and BLOCK_ROWS defined. */

#define Vector NAME(Vector)
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
#define AT(pointer) (*(Vector *)(pointer))
#define INLINE static inline TARGET __attribute__((always_inline))

INLINE float NAME(total)(Vector vector) {
    float lanes[LANES];
    AT(lanes) = vector;
    for (int half = LANES / 2; half; half /= 2) {
        for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
    }
    return lanes[0];
}

INLINE float NAME(dot)(const float *a, const float *b, int count) {
    Vector sum = {0};
    for (int i = 0; i < count; i += LANES) sum += AT(a + i) * AT(b + i);
    return NAME(total)(sum);
}

INLINE float NAME(mean)(const float *a, int count) {
    Vector sum = {0};
    for (int i = 0; i < count; i += LANES) sum += AT(a + i);
    return NAME(total)(sum) / (float)count;
}

INLINE void NAME(multiply_block)(int rows, int inner, int columns, const float *a, int row_step, int inner_step,
                                 const float *b, float *c) {
    Vector left[BLOCK_ROWS], right[BLOCK_ROWS];
    for (int i = 0; i < rows; i++) left[i] = AT(c + i * columns), right[i] = AT(c + i * columns + LANES);
    for (int k = 0; k < inner; k++, a += inner_step, b += columns) {
        for (int i = 0; i < rows; i++) {
            left[i] += a[i * row_step] * AT(b);
            right[i] += a[i * row_step] * AT(b + LANES);
        }
    }
    for (int i = 0; i < rows; i++) AT(c + i * columns) = left[i], AT(c + i * columns + LANES) = right[i];
}

/* c += a b, where a[i][k] is a[i * row_step + k * inner_step] and `columns` is a multiple of WIDTH_STEP. */
static TARGET void NAME(multiply)(int rows, int inner, int columns, const float *a, int row_step, int inner_step,
                                  const float *b, float *c) {
    for (int j = 0; j < columns; j += 2 * LANES) {
        int i = 0;
        for (; i + BLOCK_ROWS <= rows; i += BLOCK_ROWS) {
            NAME(multiply_block)(BLOCK_ROWS, inner, columns, a + i * row_step, row_step, inner_step, b + j,
                                 c + i * columns + j);
        }
        for (; i < rows; i++) {
            NAME(multiply_block)(1, inner, columns, a + i * row_step, row_step, inner_step, b + j, c + i * columns + j);
        }
    }
}

INLINE void NAME(rectify)(const float *from, float *to, int count) {
    for (int i = 0; i < count; i++) to[i] = from[i] < 0 ? 0 : from[i]; /* NaN passes, so divergence is noticed */
}

/* `saved` gets each hidden layer's normalised values, and then their rows' inverse deviations. */
static TARGET void NAME(forward)(const Shape *shape, const float *parameters, const float *x, int rows, float *saved,
                                 float *hidden, float *values) {
    int before = shape->widths[0];
    for (int layer = 1; layer <= shape->hidden_layers; layer++) {
        const int width = shape->widths[layer];
        float *inverse_deviations = saved + TILE * width;
        for (int i = 0; i < rows; i++) memcpy(saved + i * width, parameters + before * width, sizeof(float) * width);
        NAME(multiply)(rows, before, width, layer == 1 ? x : hidden, before, 1, parameters, saved);
        for (int i = 0; i < rows; i++) {
            float *row = saved + i * width;
            const float mean = NAME(mean)(row, width);
            for (int j = 0; j < width; j += LANES) AT(row + j) -= mean;
            inverse_deviations[i] = NAME(dot)(row, row, width) / (float)width + LAYER_NORM_EPSILON;
        }
        for (int i = 0; i < rows; i++) {
            const float inverse = inverse_deviations[i] = 1 / sqrtf(inverse_deviations[i]);
            for (int j = 0; j < width; j += LANES) AT(saved + i * width + j) *= inverse;
        }
        NAME(rectify)(saved, hidden, rows * width);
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
                                  int rows, const float *saved, const float *by_values, float *scratch,
                                  float *by_parameters, float *by_x) {
    float *by = scratch, *by_before = by + TILE * shape->widest, *hidden = by_before + TILE * shape->widest, *swap;
    int width = shape->widths[shape->hidden_layers], at = shape->parameters - width - 1;
    saved += shape->saved_per_tile - TILE * (width + 1);
    transposed += shape->transposed;
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < width; j += LANES) AT(by + i * width + j) = by_values[i] * AT(parameters + at + j);
    }
    if (by_parameters) {
        NAME(rectify)(saved, hidden, rows * width);
        NAME(multiply)(1, rows, width, by_values, 0, 1, hidden, by_parameters + at);
        for (int i = 0; i < rows; i++) by_parameters[at + width] += by_values[i];
    }
    for (int layer = shape->hidden_layers; layer >= 1; layer--) {
        const int before = shape->widths[layer - 1], padded = pad_width(before);
        NAME(unnormalise)(saved, by, rows, width);
        at -= (before + 1) * width;
        transposed -= width * padded;
        if (layer > 1) saved -= TILE * (before + 1);
        if (by_parameters) {
            const float one = 1;
            if (layer > 1) NAME(rectify)(saved, hidden, rows * before);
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

#undef Vector
#undef AT
#undef INLINE
#undef NAME
#undef TARGET
#undef LANES
#undef BLOCK_ROWS
