/* Critics, HD blocks, PPO's loss and Adam with hand-written gradients. Torch spends most of such a small update
 * moving memory and dispatching. __init__.py is the only caller. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <string.h>

#define TILE 64
#define WAVE_TILE 16
#define WAVE_ROWS 4
#define WIDTH_STEP 32
#define MAX_HIDDEN_LAYERS 9
#define MAX_WIDTH 8192
#define MAX_ACTIONS 256
#define MAX_BINS 256
#define VALUE_LIMIT 5.0f
#define TARGET_SPREAD 0.75f /* in bins */
#define LAYER_NORM_EPSILON 1e-5f
#define ROUNDER 12582912.0f /* adding it rounds to a whole number, which is then in the low bits */

typedef union {
    float value;
    uint32_t bits;
} Bits;

typedef struct {
    int widths[MAX_HIDDEN_LAYERS + 1]; /* the inputs, then the hidden layers */
    int hidden_layers, widest, uses_tanh;
    int parameters, transposed, saved_per_tile; /* counts of floats */
    /* A categorical critic's last layer is a softmax, and its value is the mean of `bins` under those odds. */
    int is_categorical;
    float bins[MAX_BINS];
} Shape;

/* An HD block's weights and their gradients, with its dimensions padded. The readout has a row for each output's
 * cosines, then a row for each output's sines. */
typedef struct {
    int inputs, dimensions, padded, outputs;
    float *phi, *readout, *by_phi, *by_readout, *scratch, *waves, *tile_outputs;
} Block;

typedef struct {
    float rate, kept, gradient_scale, second_correction, eps;
} AdamStep;

static inline int pad_width(int width) { return (width + WIDTH_STEP - 1) / WIDTH_STEP * WIDTH_STEP; }

#define NAME(name) name##_portable
#define TARGET
#define LANES 4
#define BLOCK_ROWS 4
#include "fused_isa.h"

#ifdef __x86_64__
#define NAME(name) name##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
#define BLOCK_ROWS 6
#include "fused_isa.h"

#define NAME(name) name##_avx512
#define TARGET __attribute__((target("avx512f,fma")))
#define LANES 16
#define BLOCK_ROWS 8
#include "fused_isa.h"

#define HAS_LANES(lanes) \
    ((lanes) == 16 ? __builtin_cpu_supports("avx512f") \
                   : __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define CHOOSE(name, lanes) \
    ((lanes) >= 16 && HAS_LANES(16) ? name##_avx512 : (lanes) >= 8 && HAS_LANES(8) ? name##_avx2 : name##_portable)
#else
#define CHOOSE(name, lanes) ((void)(lanes), name##_portable)
#endif

static Py_ssize_t floats_in(const Py_buffer *buffer) { return buffer->len / (Py_ssize_t)sizeof(float); }

static float *aligned(void *memory) { return (float *)(((uintptr_t)memory + 63) / 64 * 64); }

static int release(Py_buffer *buffers, int count, int sizes_fit) {
    while (count--) PyBuffer_Release(buffers + count);
    if (!sizes_fit) PyErr_SetString(PyExc_ValueError, "the arrays do not fit the sizes");
    return sizes_fit;
}

/* Releases the buffers and the scratch memory, and gives the call's result. */
static PyObject *finish(Py_buffer *buffers, int count, void *memory, int sizes_fit) {
    const int had_memory = memory != NULL;
    PyMem_Free(memory);
    if (!release(buffers, count, sizes_fit)) return NULL;
    return had_memory ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

#include "fused_actor_calls.h"
#include "fused_critic_calls.h"

static PyObject *squared_norm(PyObject *module, PyObject *args) {
    Py_buffer values;
    int lanes;
    (void)module;
    if (!PyArg_ParseTuple(args, "iy*", &lanes, &values)) return NULL;
    const float sum = CHOOSE(squared_norm, lanes)(values.buf, floats_in(&values));
    PyBuffer_Release(&values);
    return PyFloat_FromDouble(sum);
}

static PyObject *adam(PyObject *module, PyObject *args) {
    Py_buffer all[4];
    AdamStep step;
    double count, rate, decay;
    int lanes;
    (void)module;
    if (!PyArg_ParseTuple(args, "iw*y*w*w*dddff", &lanes, all, all + 1, all + 2, all + 3, &count, &rate, &decay,
                          &step.eps, &step.gradient_scale)) {
        return NULL;
    }
    step.rate = (float)(rate / (1 - pow(0.9, count)));
    step.second_correction = (float)(1 / sqrt(1 - pow(0.999, count)));
    step.kept = (float)(1 - rate * decay);
    const int fit = all[1].len == all->len && all[2].len == all->len && all[3].len == all->len;
    if (fit) CHOOSE(adam, lanes)(step, floats_in(all), all[0].buf, all[1].buf, all[2].buf, all[3].buf);
    return release(all, 4, fit) ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    {"saved_size", saved_size, METH_VARARGS, "The floats that forward saves for backward."},
    {"forward", forward, METH_VARARGS, "One critic's values. An empty `saved` saves nothing."},
    {"backward", backward, METH_VARARGS, "One critic's gradients. An empty array is one that is not wanted."},
    {"regress", regress, METH_VARARGS, "One critic's errors, and the gradient of its weighted loss."},
    {"waves_size", waves_size, METH_VARARGS, "The floats that waves_forward saves for waves_backward."},
    {"waves_forward", waves_forward, METH_VARARGS, "An HD block's outputs, without its bias."},
    {"waves_backward", waves_backward, METH_VARARGS, "The gradients of an HD block's weights."},
    {"surrogate", surrogate, METH_VARARGS, "The gradients of PPO's policy loss, and the probability ratios."},
    {"squared_norm", squared_norm, METH_VARARGS, "The sum of a vector's squares."},
    {"adam", adam, METH_VARARGS, "One step of AdamW."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_fused", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__fused(void) {
    PyObject *created = PyModule_Create(&module);
    if (created && PyModule_AddIntMacro(created, WIDTH_STEP) < 0) Py_CLEAR(created);
    return created;
}
