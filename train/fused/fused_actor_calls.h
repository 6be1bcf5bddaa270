/* Python's calls on an HD block. Its arrays are phi (inputs x D), and w_re and w_im (D x outputs). */

#define LOG_ROOT_TWO_PI 0.918938533f

static int read_sizes(PyObject *sizes, void *address) {
    Block *block = address;
    if (!PyArg_ParseTuple(sizes, "iii", &block->inputs, &block->dimensions, &block->outputs)) return 0;
    const int valid = Py_MIN(block->inputs, Py_MIN(block->dimensions, block->outputs)) > 0 &&
                      Py_MAX(block->inputs, Py_MAX(block->dimensions, block->outputs)) <= MAX_WIDTH;
    if (valid) block->padded = pad_width(block->dimensions);
    if (!valid) PyErr_SetString(PyExc_ValueError, "these sizes have no fused path");
    return valid;
}

static int arrays_fit(const Block *block, const Py_buffer *arrays) {
    return floats_in(arrays) == block->inputs * block->dimensions &&
           floats_in(arrays + 1) == block->dimensions * block->outputs && arrays[2].len == arrays[1].len;
}

static Py_ssize_t wave_floats(const Block *block, Py_ssize_t rows) {
    return (rows + WAVE_TILE - 1) / WAVE_TILE * 2 * WAVE_TILE * block->padded;
}

static inline void copy_float(float *padded, float *plain, int outward) {
    *(outward ? plain : padded) = *(outward ? padded : plain);
}

/* Copies Python's three arrays into the padded layout, or with `outward` back. */
static inline void copy_arrays(const Block *block, const Py_buffer *arrays, float *phi, float *readout, int outward) {
    for (int i = 0; i < block->inputs; i++) {
        float *padded = phi + i * block->padded, *plain = (float *)arrays->buf + i * block->dimensions;
        memcpy(outward ? plain : padded, outward ? padded : plain, sizeof(float) * block->dimensions);
    }
    for (int row = 0; row < 2 * block->outputs; row++) {
        float *plain = (float *)arrays[1 + row / block->outputs].buf + row % block->outputs;
        for (int j = 0; j < block->dimensions; j++) {
            copy_float(readout + row * block->padded + j, plain + j * block->outputs, outward);
        }
    }
}

/* Returns the memory that the block then points into. Its gradients start at zero. */
static void *load_block(Block *block, const Py_buffer *arrays) {
    const Py_ssize_t phi = block->inputs * block->padded, weights = phi + 2 * block->outputs * block->padded;
    const Py_ssize_t waves = wave_floats(block, 1);
    void *memory = PyMem_Malloc(sizeof(float) * (2 * weights + 2 * waves + WAVE_TILE * block->outputs) + 64);
    if (!memory) return NULL;
    block->phi = memset(aligned(memory), 0, sizeof(float) * 2 * weights);
    block->readout = block->phi + phi;
    block->by_phi = block->phi + weights;
    block->by_readout = block->by_phi + phi;
    block->scratch = block->by_phi + weights;
    block->waves = block->scratch + waves;
    block->tile_outputs = block->waves + waves;
    copy_arrays(block, arrays, block->phi, block->readout, 0);
    return memory;
}

static PyObject *waves_size(PyObject *module, PyObject *args) {
    Block block;
    Py_ssize_t rows;
    (void)module;
    return PyArg_ParseTuple(args, "O&n", read_sizes, &block, &rows) ? PyLong_FromSsize_t(wave_floats(&block, rows))
                                                                    : NULL;
}

static PyObject *waves_forward(PyObject *module, PyObject *args) {
    Block block;
    Py_buffer all[6], *x = all + 3, *saved = all + 4, *outputs = all + 5;
    int lanes;
    (void)module;
    if (!PyArg_ParseTuple(args, "O&iy*y*y*y*w*w*", read_sizes, &block, &lanes, all, all + 1, all + 2, x, saved,
                          outputs)) {
        return NULL;
    }
    const Py_ssize_t rows = floats_in(x) / block.inputs;
    const int fit = arrays_fit(&block, all) && floats_in(outputs) == rows * block.outputs &&
                    (!saved->len || floats_in(saved) == wave_floats(&block, rows));
    void *memory = fit ? load_block(&block, all) : NULL;
    for (Py_ssize_t row = 0; memory && row < rows; row += WAVE_TILE) {
        CHOOSE(waves_forward, lanes)(&block, (float *)x->buf + row * block.inputs, (int)Py_MIN(WAVE_TILE, rows - row),
                                     saved->len ? (float *)saved->buf + wave_floats(&block, row) : block.waves,
                                     (float *)outputs->buf + row * block.outputs);
    }
    return finish(all, 6, memory, fit);
}

static PyObject *waves_backward(PyObject *module, PyObject *args) {
    Block block;
    Py_buffer all[9], *x = all + 3, *saved = all + 4, *by_outputs = all + 5, *gradients = all + 6;
    int lanes;
    (void)module;
    if (!PyArg_ParseTuple(args, "O&iy*y*y*y*y*y*w*w*w*", read_sizes, &block, &lanes, all, all + 1, all + 2, x, saved,
                          by_outputs, gradients, gradients + 1, gradients + 2)) {
        return NULL;
    }
    const Py_ssize_t rows = floats_in(x) / block.inputs;
    const int fit = arrays_fit(&block, all) && arrays_fit(&block, gradients) &&
                    floats_in(by_outputs) == rows * block.outputs && floats_in(saved) == wave_floats(&block, rows);
    void *memory = fit ? load_block(&block, all) : NULL;
    for (Py_ssize_t row = 0; memory && row < rows; row += WAVE_TILE) {
        CHOOSE(waves_backward, lanes)(&block, (float *)x->buf + row * block.inputs, (int)Py_MIN(WAVE_TILE, rows - row),
                                      (float *)saved->buf + wave_floats(&block, row),
                                      (float *)by_outputs->buf + row * block.outputs);
    }
    if (memory) copy_arrays(&block, gradients, block.by_phi, block.by_readout, 1);
    return finish(all, 9, memory, fit);
}

typedef struct {
    float gain, clip, bound_weight, share; /* `share` is one over the minibatch's rows */
    const float *bias, *log_std;
    float *by_bias, *by_log_std;
    float inverse_std[MAX_ACTIONS], normaliser;
} Surrogate;

/* Replaces a row's outputs by the loss's gradient with respect to them, and returns the probability ratio. */
static float surrogate_row(const Surrogate *loss, int count, float *outputs, const float *action, float old,
                           float advantage) {
    float log_ratio = -loss->normaliser - old, z[MAX_ACTIONS];
    for (int i = 0; i < count; i++) {
        outputs[i] = loss->bias[i] + loss->gain * outputs[i];
        z[i] = (action[i] - outputs[i]) * loss->inverse_std[i];
        log_ratio -= 0.5f * z[i] * z[i];
    }
    const float ratio = expf(log_ratio < -20 ? -20 : log_ratio > 20 ? 20 : log_ratio);
    const int is_clipped = fabsf(log_ratio) > 20 || (advantage > 0 ? ratio > 1 + loss->clip : ratio < 1 - loss->clip);
    const float by_log_ratio = is_clipped ? 0 : -advantage * ratio * loss->share;
    for (int i = 0; i < count; i++) {
        const float excess = outputs[i] - (outputs[i] < -1 ? -1 : outputs[i] > 1 ? 1 : outputs[i]);
        const float by_mean = by_log_ratio * z[i] * loss->inverse_std[i] + 2 * loss->bound_weight * loss->share * excess;
        loss->by_bias[i] += by_mean;
        loss->by_log_std[i] += by_log_ratio * (z[i] * z[i] - 1);
        outputs[i] = by_mean * loss->gain;
    }
    return ratio;
}

/* PPO's policy loss for Gaussian heads. The weights, and their gradients, are phi, w_re, w_im, bias and log_std. */
static PyObject *surrogate(PyObject *module, PyObject *args) {
    Block block;
    Surrogate loss;
    Py_buffer all[15], *by = all + 5, *x = all + 10, *actions = all + 11, *old = all + 12, *advantages = all + 13;
    Py_buffer *ratios = all + 14;
    float entropy_weight;
    int lanes;
    (void)module;
    if (!PyArg_ParseTuple(args, "O&iffffy*y*y*y*y*w*w*w*w*w*y*y*y*y*w*", read_sizes, &block, &lanes, &loss.gain,
                          &loss.clip, &loss.bound_weight, &entropy_weight, all, all + 1, all + 2, all + 3, all + 4, by,
                          by + 1, by + 2, by + 3, by + 4, x, actions, old, advantages, ratios)) {
        return NULL;
    }
    const Py_ssize_t rows = floats_in(old), count = block.outputs;
    const int fit = arrays_fit(&block, all) && arrays_fit(&block, by) && count <= MAX_ACTIONS &&
                    floats_in(all + 3) == count && floats_in(all + 4) == count && floats_in(by + 3) == count &&
                    floats_in(by + 4) == count && floats_in(x) == rows * block.inputs &&
                    floats_in(actions) == rows * count && advantages->len == old->len && ratios->len == old->len;
    void *memory = fit ? load_block(&block, all) : NULL;
    if (!memory) return finish(all, 15, memory, fit);

    PyThreadState *thread = PyEval_SaveThread();
    loss.bias = all[3].buf, loss.log_std = all[4].buf, loss.by_bias = by[3].buf, loss.by_log_std = by[4].buf;
    loss.share = 1 / (float)rows, loss.normaliser = 0;
    for (int i = 0; i < count; i++) {
        loss.inverse_std[i] = expf(-loss.log_std[i]);
        loss.normaliser += loss.log_std[i] + LOG_ROOT_TWO_PI;
        loss.by_bias[i] = 0;
        loss.by_log_std[i] = -entropy_weight;
    }
    for (Py_ssize_t first = 0; first < rows; first += WAVE_TILE) {
        const int taken = (int)Py_MIN(WAVE_TILE, rows - first);
        const float *tile = (float *)x->buf + first * block.inputs;
        CHOOSE(waves_forward, lanes)(&block, tile, taken, block.waves, block.tile_outputs);
        for (Py_ssize_t row = first; row < first + taken; row++) {
            ((float *)ratios->buf)[row] =
                surrogate_row(&loss, (int)count, block.tile_outputs + (row - first) * count,
                              (float *)actions->buf + row * count, ((float *)old->buf)[row],
                              ((float *)advantages->buf)[row]);
        }
        CHOOSE(waves_backward, lanes)(&block, tile, taken, block.waves, block.tile_outputs);
    }
    copy_arrays(&block, by, block.by_phi, block.by_readout, 1);
    PyEval_RestoreThread(thread);
    return finish(all, 15, memory, fit);
}
