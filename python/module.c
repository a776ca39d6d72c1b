/* gyre._native: cffi's module, and a few functions more. Through cffi, the few crossings of a
   compiled function's call would take many times as long as a small program does. */
#include "same_call.h" /* first, for Python.h */

#include <string.h>

#include "interrupt.h"
#include "lone.h"

PyObject *gyre_cffi_module(void);
PyMODINIT_FUNC PyInit__native(void);

/* The list keeps each array, and so its data, alive during the call. */
static bool bind_inputs(gy_run *run, const gy_field *inputs, PyObject *arrays, gy_status *status) {
    for (Py_ssize_t i = 0; i < PyList_Size(arrays) && *status == GY_OK; i++) {
        Py_buffer view;
        if (PyObject_GetBuffer(PyList_GetItem(arrays, i), &view, PyBUF_C_CONTIGUOUS) != 0)
            return false;
        gy_tensor x = {inputs[i].tensor.dtype, {view.ndim, {0}}, view.buf};
        for (int axis = 0; axis < view.ndim && axis < GY_MAX_RANK; axis++)
            x.shape.dims[axis] = view.shape[axis];
        PyBuffer_Release(&view);
        *status = gy_run_bind(run, inputs[i].path, x);
    }
    return true;
}

static PyObject *copy_of(const gy_tensor *y, PyObject *empty, PyObject *dtypes) {
    PyObject *dtype = PyTuple_GetItem(dtypes, y->dtype);
    PyObject *sizes = dtype ? gyre_shape_tuple(&y->shape) : NULL;
    PyObject *array = sizes ? PyObject_CallFunctionObjArgs(empty, sizes, dtype, NULL) : NULL;
    Py_XDECREF(sizes);
    Py_buffer view;
    if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) != 0) {
        Py_XDECREF(array);
        return NULL;
    }
    if (view.len) memcpy(view.buf, y->data, (size_t)view.len);
    PyBuffer_Release(&view);
    return array;
}

static PyObject *copy_outputs(const gy_run *run, PyObject *empty, PyObject *dtypes) {
    int64_t count;
    const gy_field *outputs = gy_run_outputs(run, &count);
    PyObject *arrays = PyList_New(count);
    for (int64_t i = 0; arrays && i < count; i++) {
        PyObject *array = copy_of(&outputs[i].tensor, empty, dtypes);
        if (!array || PyList_SetItem(arrays, i, array) != 0) Py_CLEAR(arrays);
    }
    return arrays;
}

/* As _native.pyi describes it. */
static PyObject *call(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { RUN, WATCH, INPUTS, ARRAYS, EMPTY, DTYPES, ARGUMENTS };
    if (count != ARGUMENTS) return PyErr_Format(PyExc_TypeError, "call takes 6 arguments");
    gy_run *run = PyLong_AsVoidPtr(args[RUN]);
    gyre_watch *watch = PyLong_AsVoidPtr(args[WATCH]);
    const gy_field *inputs = PyLong_AsVoidPtr(args[INPUTS]);
    gy_status status = GY_OK;
    if (PyErr_Occurred() || !bind_inputs(run, inputs, args[ARRAYS], &status)) return NULL;
    if (status != GY_OK) return PyLong_FromLong(status);

    if (watch) gyre_watch_begin(watch);
    /* A Ctrl-C from just before the watch began would otherwise wait for the end of the run. */
    bool interrupted = PyErr_CheckSignals() != 0;
    if (!interrupted) {
        PyThreadState *thread = PyEval_SaveThread();
        status = gy_run_call(run);
        PyEval_RestoreThread(thread);
    }
    if (watch) gyre_watch_end(watch);
    if (interrupted) return NULL;
    return status == GY_OK ? copy_outputs(run, args[EMPTY], args[DTYPES]) : PyLong_FromLong(status);
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef methods[] = {
        {"call", (PyCFunction)(void (*)(void))call, METH_FASTCALL, NULL},
        {"match", (PyCFunction)(void (*)(void))gyre_match, METH_FASTCALL, NULL},
        {"lone", (PyCFunction)(void (*)(void))gyre_lone, METH_FASTCALL, NULL},
        {"keep", (PyCFunction)(void (*)(void))gyre_keep, METH_FASTCALL, NULL},
        {NULL, NULL, 0, NULL}};
    PyObject *module = gyre_cffi_module();
    PyObject *kept = module ? gyre_kept_type() : NULL;
    if (!kept || PyModule_AddObjectRef(module, "Kept", kept) != 0 ||
        PyModule_AddFunctions(module, methods) != 0)
        Py_CLEAR(module);
    Py_XDECREF(kept);
    return module;
}
