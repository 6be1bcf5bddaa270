/* Python's calls on a critic. Its parameters are each layer's weights (inputs x outputs) and then its bias. */

/* From a CriticShape. */
static int read_shape(PyObject *fields, void *address) {
    Shape *shape = memset(address, 0, sizeof(Shape));
    PyObject *widths;
    if (!PyArg_ParseTuple(fields, "O!pp", &PyTuple_Type, &widths, &shape->uses_tanh, &shape->is_categorical)) return 0;
    int valid = PyTuple_GET_SIZE(widths) >= 2 && PyTuple_GET_SIZE(widths) <= MAX_HIDDEN_LAYERS + 1;
    for (int layer = 0; valid && layer < PyTuple_GET_SIZE(widths); layer++) {
        const long width = PyLong_AsLong(PyTuple_GET_ITEM(widths, layer));
        if (!(valid = width > 0 && width <= MAX_WIDTH && (layer == 0 || width % WIDTH_STEP == 0))) break;
        shape->widths[shape->hidden_layers = layer] = (int)width;
        shape->widest = Py_MAX(shape->widest, pad_width((int)width));
        if (layer == 0) continue;
        shape->parameters += (shape->widths[layer - 1] + 1) * (int)width;
        shape->transposed += pad_width(shape->widths[layer - 1]) * (int)width;
        shape->saved_per_tile += TILE * ((int)width + 1);
    }
    const int last = shape->widths[shape->hidden_layers];
    if (shape->is_categorical) {
        valid = valid && last <= MAX_BINS;
        for (int j = 0; valid && j < last; j++) shape->bins[j] = VALUE_LIMIT * (2.0f * j / (last - 1) - 1);
    } else {
        shape->parameters += last + 1;
    }
    if (!valid) PyErr_SetString(PyExc_ValueError, "these widths have no fused path");
    return valid;
}

static Py_ssize_t saved_floats(const Shape *shape, Py_ssize_t rows) {
    return (rows + TILE - 1) / TILE * shape->saved_per_tile;
}

/* Vectors that straddle cache lines are slow, so weights that do not begin on one are copied to `spare`. */
static const float *aligned_weights(const Py_buffer *weights, float *spare) {
    return aligned(weights->buf) == weights->buf ? weights->buf : memcpy(spare, weights->buf, weights->len);
}

static PyObject *saved_size(PyObject *module, PyObject *args) {
    Shape shape;
    Py_ssize_t rows;
    (void)module;
    return PyArg_ParseTuple(args, "O&n", read_shape, &shape, &rows) ? PyLong_FromSsize_t(saved_floats(&shape, rows))
                                                                    : NULL;
}

static PyObject *forward(PyObject *module, PyObject *args) {
    Shape shape;
    Py_buffer all[4], *parameters = all, *x = all + 1, *saved = all + 2, *values = all + 3;
    int lanes;
    (void)module;
    if (!PyArg_ParseTuple(args, "O&iy*y*w*w*", read_shape, &shape, &lanes, parameters, x, saved, values)) return NULL;
    const Py_ssize_t rows = floats_in(values), inputs = shape.widths[0];
    const int fit = floats_in(parameters) == shape.parameters && floats_in(x) == rows * inputs &&
                    (!saved->len || floats_in(saved) == saved_floats(&shape, rows));
    void *memory = PyMem_Malloc(sizeof(float) * (TILE * shape.widest + shape.saved_per_tile + shape.parameters) + 64);
    if (fit && memory) {
        PyThreadState *thread = PyEval_SaveThread();
        float *hidden = aligned(memory), *unsaved = hidden + TILE * shape.widest;
        const float *weights = aligned_weights(parameters, unsaved + shape.saved_per_tile);
        for (Py_ssize_t row = 0; row < rows; row += TILE) {
            float *tile_saved = saved->len ? (float *)saved->buf + saved_floats(&shape, row) : unsaved;
            CHOOSE(forward, lanes)(&shape, weights, (float *)x->buf + row * inputs, (int)Py_MIN(TILE, rows - row),
                                   tile_saved, hidden, (float *)values->buf + row);
        }
        PyEval_RestoreThread(thread);
    }
    return finish(all, 4, memory, fit);
}

/* Each layer's weights as outputs x inputs, with the inputs padded by zeros. */
static void transpose_weights(const Shape *shape, const float *parameters, float *transposed) {
    for (int layer = 1; layer <= shape->hidden_layers; layer++) {
        const int before = shape->widths[layer - 1], padded = pad_width(before), width = shape->widths[layer];
        for (int first = 0; first < padded; first += 16) {
            for (int j = 0; j < width; j++) {
                for (int i = first; i < first + 16; i++)
                    transposed[j * padded + i] = i < before ? parameters[i * width + j] : 0;
            }
        }
        parameters += (before + 1) * width;
        transposed += width * padded;
    }
}

static PyObject *backward(PyObject *module, PyObject *args) {
    Shape shape;
    Py_buffer all[6], *parameters = all, *x = all + 1, *saved = all + 2, *by_values = all + 3;
    Py_buffer *by_parameters = all + 4, *by_x = all + 5;
    int lanes;
    (void)module;
    if (!PyArg_ParseTuple(args, "O&iy*y*y*y*w*w*", read_shape, &shape, &lanes, parameters, x, saved, by_values,
                          by_parameters, by_x)) {
        return NULL;
    }
    const Py_ssize_t rows = floats_in(by_values), inputs = shape.widths[0];
    const int fit = floats_in(parameters) == shape.parameters && floats_in(x) == rows * inputs &&
                    floats_in(saved) == saved_floats(&shape, rows) && (!by_x->len || by_x->len == x->len) &&
                    (!by_parameters->len || by_parameters->len == parameters->len);
    void *memory = PyMem_Malloc(sizeof(float) * (3 * TILE * shape.widest + shape.transposed + shape.parameters) + 64);
    if (fit && memory) {
        float *scratch = aligned(memory), *transposed = scratch + 3 * TILE * shape.widest;
        float *sums = by_parameters->len ? memset(transposed + shape.transposed, 0, parameters->len) : NULL;
        transpose_weights(&shape, parameters->buf, transposed);
        for (Py_ssize_t row = 0; row < rows; row += TILE) {
            CHOOSE(backward, lanes)(&shape, parameters->buf, transposed, (float *)x->buf + row * inputs,
                                    (int)Py_MIN(TILE, rows - row), (float *)saved->buf + saved_floats(&shape, row),
                                    (float *)by_values->buf + row, NULL, scratch, sums,
                                    by_x->len ? (float *)by_x->buf + row * inputs : NULL);
        }
        if (sums) memcpy(by_parameters->buf, sums, parameters->len);
    }
    return finish(all, 6, memory, fit);
}

/* Forward and backward in one pass, for half the squared errors or a categorical critic's cross-entropy, with each row
 * weighted by its share. */
static PyObject *regress(PyObject *module, PyObject *args) {
    Shape shape;
    Py_buffer all[6], *parameters = all, *x = all + 1, *targets = all + 2, *shares = all + 3;
    Py_buffer *by_parameters = all + 4, *errors = all + 5;
    int lanes;
    (void)module;
    if (!PyArg_ParseTuple(args, "O&iy*y*y*y*w*w*", read_shape, &shape, &lanes, parameters, x, targets, shares,
                          by_parameters, errors)) {
        return NULL;
    }
    const Py_ssize_t rows = floats_in(targets), inputs = shape.widths[0], size = pad_width(shape.parameters);
    const int fit = floats_in(parameters) == shape.parameters && floats_in(x) == rows * inputs &&
                    shares->len == targets->len && errors->len == targets->len && by_parameters->len == parameters->len;
    const Py_ssize_t floats = 3 * TILE * shape.widest + shape.saved_per_tile + shape.transposed + 2 * size;
    void *memory = PyMem_Malloc(sizeof(float) * floats + 64);
    if (fit && memory) {
        PyThreadState *thread = PyEval_SaveThread();
        float *scratch = aligned(memory), *saved = scratch + 3 * TILE * shape.widest, by_values[TILE];
        float *transposed = saved + shape.saved_per_tile;
        float *spare = transposed + shape.transposed;
        const float *weights = aligned_weights(parameters, spare);
        float *sums = aligned(by_parameters->buf) == by_parameters->buf ? by_parameters->buf : spare + size;
        memset(sums, 0, parameters->len);
        transpose_weights(&shape, weights, transposed);
        for (Py_ssize_t row = 0; row < rows; row += TILE) {
            const int count = (int)Py_MIN(TILE, rows - row);
            const float *tile = (float *)x->buf + row * inputs, *target = (float *)targets->buf + row;
            float *error = (float *)errors->buf + row;
            CHOOSE(forward, lanes)(&shape, weights, tile, count, saved, scratch, error);
            for (int i = 0; i < count; i++) {
                error[i] -= target[i];
                by_values[i] = (shape.is_categorical ? 1 : error[i]) * ((float *)shares->buf)[row + i];
            }
            CHOOSE(backward, lanes)(&shape, weights, transposed, tile, count, saved, by_values, target, scratch, sums,
                                    NULL);
        }
        if (sums != by_parameters->buf) memcpy(by_parameters->buf, sums, parameters->len);
        PyEval_RestoreThread(thread);
    }
    return finish(all, 6, memory, fit);
}
