/* The Python binding of the C kernel. Whatever is unusual about an input is left to Python. */
#define PY_SSIZE_T_CLEAN
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>

#include "hde.h"

typedef struct {
    PyObject_HEAD
    PyObject *file;    /* the bytes that `policy` points into */
    PyObject *prepare; /* any observation -> finite float32 vector, or an exception that says why not */
    hde_policy policy;
    int16_t *work;
    float *observation;
} Kernel;

static void kernel_dealloc(Kernel *self) {
    Py_XDECREF(self->file);
    Py_XDECREF(self->prepare);
    PyMem_Free(self->work);
    PyMem_Free(self->observation);
    Py_TYPE(self)->tp_free((PyObject *)self);
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *file, *prepare;
    Kernel *self;
    hde_status status = HDE_WRONG_SIZE;
    (void)keywords;
    if (!PyArg_ParseTuple(args, "SO", &file, &prepare) || !(self = (Kernel *)type->tp_alloc(type, 0))) return NULL;
    self->file = Py_NewRef(file);
    self->prepare = Py_NewRef(prepare);
    if ((size_t)PyBytes_GET_SIZE(file) <= HDE_MAX_FILE_BYTES) {
        status = hde_load(&self->policy, (const uint8_t *)PyBytes_AS_STRING(file), (uint32_t)PyBytes_GET_SIZE(file),
                          HDE_IN_RAM);
    }
    if (status != HDE_OK) {
        Py_DECREF(self);
        return PyErr_Format(PyExc_ValueError, "the C kernel refused the policy with status %d", (int)status);
    }
    self->work = PyMem_Calloc(self->policy.work_size, sizeof *self->work);
    self->observation = PyMem_Calloc(self->policy.observations, sizeof *self->observation);
    if (!self->work || !self->observation) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    hde_reset(&self->policy, self->work);
    return (PyObject *)self;
}

static int has_observation_rows(const Kernel *self, PyObject *object, int dimensions) {
    PyArrayObject *array = (PyArrayObject *)object;
    return PyArray_CheckExact(object) && PyArray_NDIM(array) == dimensions && PyArray_ISCARRAY_RO(array) &&
           PyArray_DIM(array, dimensions - 1) == self->policy.observations;
}

/* False if the observation is not a plain, finite float vector. */
static int try_act(Kernel *self, PyObject *object, float *action) {
    PyArrayObject *array = (PyArrayObject *)object;
    if (!has_observation_rows(self, object, 1)) return 0;
    if (PyArray_TYPE(array) == NPY_FLOAT64) {
        const double *wide = PyArray_DATA(array);
        int i;
        for (i = 0; i < self->policy.observations; i++) self->observation[i] = (float)wide[i];
        return hde_act(&self->policy, self->work, self->observation, action) == HDE_OK;
    }
    return PyArray_TYPE(array) == NPY_FLOAT32 &&
           hde_act(&self->policy, self->work, PyArray_DATA(array), action) == HDE_OK;
}

static PyObject *kernel_act(Kernel *self, PyObject *observation) {
    npy_intp count = self->policy.actions;
    PyObject *prepared, *action = PyArray_SimpleNew(1, &count, NPY_FLOAT32);
    if (!action || try_act(self, observation, PyArray_DATA((PyArrayObject *)action))) return action;
    prepared = PyObject_CallOneArg(self->prepare, observation);
    if (prepared && !try_act(self, prepared, PyArray_DATA((PyArrayObject *)action))) {
        PyErr_SetString(PyExc_ValueError, "expected a finite float32 vector");
    }
    Py_XDECREF(prepared);
    if (PyErr_Occurred()) Py_CLEAR(action);
    return action;
}

static PyObject *kernel_act_batch(Kernel *self, PyObject *observations) {
    PyArrayObject *rows = (PyArrayObject *)observations, *actions;
    npy_intp row, shape[2];
    if (!has_observation_rows(self, observations, 2) || PyArray_TYPE(rows) != NPY_FLOAT32) {
        return PyErr_Format(PyExc_ValueError, "expected contiguous float32 rows");
    }
    shape[0] = PyArray_DIM(rows, 0);
    shape[1] = self->policy.actions;
    if (!(actions = (PyArrayObject *)PyArray_SimpleNew(2, shape, NPY_FLOAT32))) return NULL;
    for (row = 0; row < shape[0]; row++) {
        if (hde_act(&self->policy, self->work, PyArray_GETPTR1(rows, row), PyArray_GETPTR1(actions, row)) != HDE_OK) {
            Py_DECREF(actions);
            return PyErr_Format(PyExc_ValueError, "expected finite rows");
        }
    }
    return (PyObject *)actions;
}

static PyObject *kernel_reset(Kernel *self, PyObject *unused) {
    (void)unused;
    hde_reset(&self->policy, self->work);
    Py_RETURN_NONE;
}

static PyMethodDef kernel_methods[] = {
    {"act", (PyCFunction)kernel_act, METH_O, "The action for one observation, as a fresh float32 vector."},
    {"act_batch", (PyCFunction)kernel_act_batch, METH_O, "The actions for float32 rows, taken as consecutive steps."},
    {"reset", (PyCFunction)kernel_reset, METH_NOARGS, "Forget all earlier steps."},
    {NULL, NULL, 0, NULL},
};

static PyTypeObject kernel_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hdedge.runtime._kernel.Kernel",
    .tp_basicsize = sizeof(Kernel),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = kernel_new,
    .tp_dealloc = (destructor)kernel_dealloc,
    .tp_methods = kernel_methods,
};

static PyModuleDef kernel_module = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_size = -1};

PyMODINIT_FUNC PyInit__kernel(void) {
    PyObject *module;
    import_array();
    module = PyModule_Create(&kernel_module);
    if (module && PyModule_AddType(module, &kernel_type) < 0) Py_CLEAR(module);
    return module;
}
