/* The Python binding of the C kernel. Whatever is unusual about an input is left to Python. */
#define PY_SSIZE_T_CLEAN
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>

#include "_batch_avx2.h"
#include "hde_front_end.h"

typedef struct {
    PyObject_HEAD
    PyObject *file;    /* the bytes that `policy` points into */
    PyObject *prepare; /* any observation -> finite float32 vector, or an exception that says why not */
    PyObject *prepare_action; /* likewise */
    PyObject *prepare_elapsed; /* any count of periods -> an int from 1 to 65535, or an exception */
    hde_policy policy;
    int16_t *work;
    float *narrowed; /* a float64 observation or action, as float32 */
} Kernel;

static void kernel_dealloc(Kernel *self) {
    Py_XDECREF(self->file);
    Py_XDECREF(self->prepare);
    Py_XDECREF(self->prepare_action);
    Py_XDECREF(self->prepare_elapsed);
    PyMem_Free(self->work);
    PyMem_Free(self->narrowed);
    Py_TYPE(self)->tp_free((PyObject *)self);
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *file, *prepare, *prepare_action, *prepare_elapsed;
    Kernel *self;
    hde_status status = HDE_WRONG_SIZE;
    (void)keywords;
    if (!PyArg_ParseTuple(args, "SOOO", &file, &prepare, &prepare_action, &prepare_elapsed)) return NULL;
    if (!(self = (Kernel *)type->tp_alloc(type, 0))) return NULL;
    self->file = Py_NewRef(file);
    self->prepare = Py_NewRef(prepare);
    self->prepare_action = Py_NewRef(prepare_action);
    self->prepare_elapsed = Py_NewRef(prepare_elapsed);
    if ((size_t)PyBytes_GET_SIZE(file) <= HDE_MAX_FILE_BYTES) {
        status = hde_load(&self->policy, (const uint8_t *)PyBytes_AS_STRING(file), (uint32_t)PyBytes_GET_SIZE(file),
                          HDE_IN_RAM);
    }
    if (status != HDE_OK) {
        Py_DECREF(self);
        return PyErr_Format(PyExc_ValueError, "the C kernel refused the policy with status %d", (int)status);
    }
    self->work = PyMem_Calloc(self->policy.work_size, sizeof *self->work);
    self->narrowed = PyMem_Calloc((size_t)self->policy.observations + self->policy.actions, sizeof *self->narrowed);
    if (!self->work || !self->narrowed) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    hde_reset(&self->policy, self->work);
    return (PyObject *)self;
}

static int has_rows(PyObject *object, int dimensions, npy_intp width) {
    PyArrayObject *array = (PyArrayObject *)object;
    return PyArray_CheckExact(object) && PyArray_NDIM(array) == dimensions && PyArray_ISCARRAY_RO(array) &&
           PyArray_DIM(array, dimensions - 1) == width;
}

/* NULL if the object is not a plain, finite float vector. */
static const float *finite_vector(Kernel *self, PyObject *object, int size, int may_narrow) {
    PyArrayObject *array = (PyArrayObject *)object;
    const float *values = self->narrowed;
    int i;
    if (!has_rows(object, 1, size)) return NULL;
    if (PyArray_TYPE(array) == NPY_FLOAT32) {
        values = PyArray_DATA(array);
    } else if (may_narrow && PyArray_TYPE(array) == NPY_FLOAT64) {
        for (i = 0; i < size; i++) self->narrowed[i] = (float)((const double *)PyArray_DATA(array))[i];
    } else {
        return NULL;
    }
    return hde_all_finite(values, (size_t)size) ? values : NULL;
}

/* Any spelling of a vector as finite floats, which last until the next call. NULL with an exception if it is none. */
static const float *read_vector(Kernel *self, PyObject *object, int size, PyObject *prepare) {
    const float *values = finite_vector(self, object, size, 1);
    PyObject *prepared;
    if (values || !(prepared = PyObject_CallOneArg(prepare, object))) return values;
    if ((values = finite_vector(self, prepared, size, 0))) {
        values = memcpy(self->narrowed, values, (size_t)size * sizeof *values);
    } else {
        PyErr_SetString(PyExc_ValueError, "expected a finite float32 vector");
    }
    Py_DECREF(prepared);
    return values;
}

/* One step of the front end, which gives its features and then the clipped set-points. */
static void observe(const hde_policy *policy, int16_t *state, const float *readings, uint16_t elapsed, float *out) {
    size_t i;
    hde_observe_after(policy, state, readings, elapsed);
    for (i = 0; i < hde_sensed_count(policy); i++) *out++ = hde_recall(state, i);
    for (i = 0; i < policy->set_points; i++) *out++ = hde_clipped_set_point(policy, readings, (uint8_t)i);
}

/* 0 unless the object is a plain int that the kernel can take. */
static uint16_t plain_elapsed(PyObject *object) {
    int overflow;
    const long count = PyLong_CheckExact(object) ? PyLong_AsLongAndOverflow(object, &overflow) : 0;
    return count > 0 && count <= UINT16_MAX ? (uint16_t)count : 0;
}

/* The second of the arguments (observation, /, elapsed=1). 0 with an exception if they are anything else. */
static uint16_t read_elapsed(Kernel *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    const Py_ssize_t named = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    PyObject *prepared;
    uint16_t elapsed;
    if (count == 1 && !named) return 1;
    if (!count || count + named != 2 ||
        (named && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "elapsed"))) {
        PyErr_SetString(PyExc_TypeError, "expected the arguments (observation, /, elapsed=1)");
        return 0;
    }
    if ((elapsed = plain_elapsed(args[1]))) return elapsed;
    if (!(prepared = PyObject_CallOneArg(self->prepare_elapsed, args[1]))) return 0;
    if (!(elapsed = plain_elapsed(prepared))) PyErr_SetString(PyExc_ValueError, "expected 1 to 65535 periods");
    Py_DECREF(prepared);
    return elapsed;
}

static PyObject *kernel_act(Kernel *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    npy_intp size = self->policy.actions;
    const uint16_t elapsed = read_elapsed(self, args, count, keywords);
    const float *readings = elapsed ? read_vector(self, args[0], self->policy.observations, self->prepare) : NULL;
    PyObject *action = readings ? PyArray_SimpleNew(1, &size, NPY_FLOAT32) : NULL;
    if (action) hde_act_after(&self->policy, self->work, readings, PyArray_DATA((PyArrayObject *)action), elapsed);
    return action;
}

static PyObject *kernel_features(Kernel *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    const float *readings;
    npy_intp size = self->policy.features;
    PyArrayObject *features;
    uint16_t elapsed;
    if (!self->policy.front_end) return PyErr_Format(PyExc_ValueError, "the policy has no front end");
    if (!(elapsed = read_elapsed(self, args, count, keywords))) return NULL;
    if (!(readings = read_vector(self, args[0], self->policy.observations, self->prepare))) return NULL;
    if (!(features = (PyArrayObject *)PyArray_SimpleNew(1, &size, NPY_FLOAT32))) return NULL;
    observe(&self->policy, self->work, readings, elapsed, PyArray_DATA(features));
    return (PyObject *)features;
}

/* NULL unless the object is a plain vector of `count` indices, each from `lowest` to `highest`. */
static const npy_intp *indices_within(PyObject *object, npy_intp count, npy_intp lowest, npy_intp highest) {
    PyArrayObject *array = (PyArrayObject *)object;
    const npy_intp *values;
    npy_intp i;
    if (!has_rows(object, 1, count) || PyArray_TYPE(array) != NPY_INTP) return NULL;
    values = PyArray_DATA(array);
    for (i = 0; i < count; i++) {
        if (values[i] < lowest || values[i] > highest) return NULL;
    }
    return values;
}

/* The copy that each row belongs to. NULL unless `states` has a state in each row, and `rows` are finite float32. */
static const npy_intp *copies_of_rows(Kernel *self, PyArrayObject *states, PyObject *copies, PyArrayObject *rows,
                                      int width) {
    if (!self->policy.front_end || !has_rows((PyObject *)states, 2, self->policy.state_size)) return NULL;
    if (PyArray_TYPE(states) != NPY_FLOAT32 || !PyArray_ISWRITEABLE(states)) return NULL;
    if (!has_rows((PyObject *)rows, 2, width) || PyArray_TYPE(rows) != NPY_FLOAT32) return NULL;
    if (!all_finite(PyArray_DATA(rows), (size_t)PyArray_SIZE(rows))) return NULL;
    return indices_within(copies, PyArray_DIM(rows, 0), 0, PyArray_DIM(states, 0) - 1);
}

/* A row of `states` serves as the start of a work area, which is all that the front end touches. */
static PyObject *kernel_observe_copies(Kernel *self, PyObject *args) {
    PyArrayObject *states, *rows, *features;
    PyObject *copy_array, *elapsed_array;
    const npy_intp *copies, *elapsed = NULL;
    npy_intp row, shape[2];
    if (!PyArg_ParseTuple(args, "OOOO", &states, &copy_array, &rows, &elapsed_array)) return NULL;
    if (!(copies = copies_of_rows(self, states, copy_array, rows, self->policy.observations))) Py_RETURN_NONE;
    shape[0] = PyArray_DIM(rows, 0);
    shape[1] = self->policy.features;
    if (elapsed_array != Py_None && !(elapsed = indices_within(elapsed_array, shape[0], 1, UINT16_MAX))) Py_RETURN_NONE;
    if (!(features = (PyArrayObject *)PyArray_SimpleNew(2, shape, NPY_FLOAT32))) return NULL;
    for (row = 0; row < shape[0]; row++) {
        observe(&self->policy, PyArray_GETPTR1(states, copies[row]), PyArray_GETPTR1(rows, row),
                elapsed ? (uint16_t)elapsed[row] : 1, PyArray_GETPTR1(features, row));
    }
    return (PyObject *)features;
}

static PyObject *kernel_copies_acted(Kernel *self, PyObject *args) {
    PyArrayObject *states, *rows;
    PyObject *copy_array;
    const npy_intp *copies;
    npy_intp row;
    if (!PyArg_ParseTuple(args, "OOO", &states, &copy_array, &rows)) return NULL;
    if (!(copies = copies_of_rows(self, states, copy_array, rows, self->policy.actions))) Py_RETURN_FALSE;
    for (row = 0; row < PyArray_DIM(rows, 0); row++) {
        hde_acted(&self->policy, PyArray_GETPTR1(states, copies[row]), PyArray_GETPTR1(rows, row));
    }
    Py_RETURN_TRUE;
}

static PyObject *kernel_acted(Kernel *self, PyObject *action) {
    const float *values = read_vector(self, action, self->policy.actions, self->prepare_action);
    if (!values) return NULL;
    hde_acted(&self->policy, self->work, values);
    Py_RETURN_NONE;
}

/* None, with no step taken, unless the rows are contiguous, float32 and finite. */
static PyObject *kernel_act_batch(Kernel *self, PyObject *observations) {
    PyArrayObject *rows = (PyArrayObject *)observations, *actions;
    npy_intp row, shape[2];
    if (!has_rows(observations, 2, self->policy.observations) || PyArray_TYPE(rows) != NPY_FLOAT32) Py_RETURN_NONE;
    shape[0] = PyArray_DIM(rows, 0);
    shape[1] = self->policy.actions;
    if (!all_finite(PyArray_DATA(rows), (size_t)PyArray_SIZE(rows))) Py_RETURN_NONE;
    if (!(actions = (PyArrayObject *)PyArray_SimpleNew(2, shape, NPY_FLOAT32))) return NULL;
    row = (npy_intp)act_together(&self->policy, PyArray_DATA(rows), (size_t)shape[0], PyArray_DATA(actions));
    for (; row < shape[0]; row++) {
        hde_act(&self->policy, self->work, PyArray_GETPTR1(rows, row), PyArray_GETPTR1(actions, row));
    }
    return (PyObject *)actions;
}

static PyObject *kernel_reset(Kernel *self, PyObject *unused) {
    (void)unused;
    hde_reset(&self->policy, self->work);
    Py_RETURN_NONE;
}

static PyObject *kernel_get_state(Kernel *self, void *unused) {
    npy_intp i, size = self->policy.state_size;
    PyArrayObject *state = (PyArrayObject *)PyArray_SimpleNew(1, &size, NPY_FLOAT32);
    (void)unused;
    for (i = 0; state && i < size; i++) ((float *)PyArray_DATA(state))[i] = hde_recall(self->work, (size_t)i);
    return (PyObject *)state;
}

static int kernel_set_state(Kernel *self, PyObject *state, void *unused) {
    const float *values = state ? finite_vector(self, state, self->policy.state_size, 0) : NULL;
    size_t i;
    (void)unused;
    if (!values) {
        PyErr_SetString(PyExc_ValueError, "expected the state as a finite float32 vector");
        return -1;
    }
    for (i = 0; i < self->policy.state_size; i++) hde_keep(self->work, i, values[i]);
    return 0;
}

static PyGetSetDef kernel_attributes[] = {
    {"state", (getter)kernel_get_state, (setter)kernel_set_state, "A copy of the front end's state.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyMethodDef kernel_methods[] = {
    {"act", (PyCFunction)(void (*)(void))kernel_act, METH_FASTCALL | METH_KEYWORDS,
     "act($self, observation, /, elapsed=1)\n--\n\nThe action for one observation, as a fresh float32 vector."},
    {"act_batch", (PyCFunction)kernel_act_batch, METH_O, "The actions for float32 rows, taken as consecutive steps."},
    {"features", (PyCFunction)(void (*)(void))kernel_features, METH_FASTCALL | METH_KEYWORDS,
     "features($self, observation, /, elapsed=1)\n--\n\nOne step of the front end alone, as a fresh float32 vector."},
    {"observe_copies", (PyCFunction)kernel_observe_copies, METH_VARARGS,
     "One step of the front end for each row. None, with no step taken, if an argument is unusual."},
    {"copies_acted", (PyCFunction)kernel_copies_acted, METH_VARARGS,
     "Tell each row's front end which action was sent. False, with nothing done, if an argument is unusual."},
    {"acted", (PyCFunction)kernel_acted, METH_O, "Tell the front end which action was sent."},
    {"reset", (PyCFunction)kernel_reset, METH_NOARGS, "Forget all earlier steps."},
    {NULL, NULL, 0, NULL},
};

static PyTypeObject kernel_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hdedge.runtime.backends._kernel.Kernel",
    .tp_basicsize = sizeof(Kernel),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = kernel_new,
    .tp_dealloc = (destructor)kernel_dealloc,
    .tp_methods = kernel_methods,
    .tp_getset = kernel_attributes,
};

static PyModuleDef kernel_module = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_size = -1};

PyMODINIT_FUNC PyInit__kernel(void) {
    PyObject *module;
    import_array();
    module = PyModule_Create(&kernel_module);
    if (module && PyModule_AddType(module, &kernel_type) < 0) Py_CLEAR(module);
    return module;
}
