/* Vectors of LANES floats, and the matrix product. */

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
#define BLOCKS_OF(count) \
    for (; i + (count) <= rows; i += (count)) \
    NAME(multiply_block)(count, inner, columns, a + i * row_step, row_step, inner_step, b + j, c + i * columns + j)
        BLOCKS_OF(BLOCK_ROWS);
        BLOCKS_OF(4);
        BLOCKS_OF(1);
#undef BLOCKS_OF
    }
}
