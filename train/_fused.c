/* LayerNorm-ReLU critics with hand-written gradients. Torch spends most of such a small update moving memory.
 * A critic's parameters are each layer's weights (inputs x outputs) and then its bias, as in critics.py. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <string.h>

#define TILE 64
#define WIDTH_STEP 32
#define MAX_HIDDEN_LAYERS 8
#define MAX_WIDTH 8192
#define LAYER_NORM_EPSILON 1e-5f

typedef struct {
    int widths[MAX_HIDDEN_LAYERS + 1]; /* the inputs, then the hidden layers */
    int hidden_layers, widest;
    int parameters, transposed, saved_per_tile; /* counts of floats */
} Shape;

static inline int pad_width(int width) { return (width + WIDTH_STEP - 1) / WIDTH_STEP * WIDTH_STEP; }

#define NAME(name) name##_portable
#define TARGET
#define LANES 4
#define BLOCK_ROWS 4
#include "fused_critic.h"

#ifdef __x86_64__
#define NAME(name) name##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
#define BLOCK_ROWS 4
#include "fused_critic.h"

#define NAME(name) name##_avx512
#define TARGET __attribute__((target("avx512f,fma")))
#define LANES 16
#define BLOCK_ROWS 8
#include "fused_critic.h"

#define HAS_LANES(lanes) \
    ((lanes) == 16 ? __builtin_cpu_supports("avx512f") \
                   : __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define CHOOSE(name, lanes) \
    ((lanes) >= 16 && HAS_LANES(16) ? name##_avx512 : (lanes) >= 8 && HAS_LANES(8) ? name##_avx2 : name##_portable)
#else
#define CHOOSE(name, lanes) ((void)(lanes), name##_portable)
#endif

static int read_shape(PyObject *widths, void *address) {
    Shape *shape = memset(address, 0, sizeof(Shape));
    int valid =
        PyTuple_Check(widths) && PyTuple_GET_SIZE(widths) >= 2 && PyTuple_GET_SIZE(widths) <= MAX_HIDDEN_LAYERS + 1;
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
    shape->parameters += shape->widths[shape->hidden_layers] + 1;
    if (!valid) PyErr_SetString(PyExc_ValueError, "these widths have no fused path");
    return valid;
}

static Py_ssize_t floats_in(const Py_buffer *buffer) { return buffer->len / (Py_ssize_t)sizeof(float); }

static Py_ssize_t saved_floats(const Shape *shape, Py_ssize_t rows) {
    return (rows + TILE - 1) / TILE * shape->saved_per_tile;
}

static float *aligned(void *memory) { return (float *)(((uintptr_t)memory + 63) / 64 * 64); }

/* Releases the buffers and the scratch memory, and gives the call's result. */
static PyObject *finish(Py_buffer *buffers, int count, void *memory, int sizes_fit) {
    while (count--) PyBuffer_Release(buffers + count);
    PyMem_Free(memory);
    if (!sizes_fit) return PyErr_Format(PyExc_ValueError, "the arrays do not fit the widths");
    return memory ? Py_NewRef(Py_None) : PyErr_NoMemory();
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
        float *hidden = aligned(memory), *unsaved = hidden + TILE * shape.widest;
        const float *weights = memcpy(unsaved + shape.saved_per_tile, parameters->buf, parameters->len); /* aligned */
        for (Py_ssize_t row = 0; row < rows; row += TILE) {
            float *tile_saved = saved->len ? (float *)saved->buf + saved_floats(&shape, row) : unsaved;
            CHOOSE(forward, lanes)(&shape, weights, (float *)x->buf + row * inputs, (int)Py_MIN(TILE, rows - row),
                                   tile_saved, hidden, (float *)values->buf + row);
        }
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
                                    (float *)by_values->buf + row, scratch, sums,
                                    by_x->len ? (float *)by_x->buf + row * inputs : NULL);
        }
        if (sums) memcpy(by_parameters->buf, sums, parameters->len);
    }
    return finish(all, 6, memory, fit);
}

static PyMethodDef methods[] = {
    {"saved_size", saved_size, METH_VARARGS, "The floats that forward saves for backward."},
    {"forward", forward, METH_VARARGS, "One critic's values. An empty `saved` saves nothing."},
    {"backward", backward, METH_VARARGS, "One critic's gradients. An empty array is one that is not wanted."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_fused", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__fused(void) {
    PyObject *created = PyModule_Create(&module);
    if (created && PyModule_AddIntMacro(created, WIDTH_STEP) < 0) Py_CLEAR(created);
    return created;
}
