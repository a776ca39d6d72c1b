/* gyre._native: cffi's module, and a few functions more. Through cffi, the few crossings of a
   compiled function's call would take many times as long as a small program does. */
#include "same_call.h" /* first, for Python.h */

#include "gyre/binding.h"
#include "interrupt.h"
#include "lone.h"
#include "transfer.h"

PyObject *gyre_cffi_module(void);
PyMODINIT_FUNC PyInit__native(void);

/* The list keeps each array, and so its data, alive during the call. */
static bool bind_inputs(gy_run *run, const gy_field *inputs, PyObject *arrays, gy_status *status) {
    for (Py_ssize_t i = 0; i < PyList_Size(arrays) && *status == GY_OK; i++) {
        gy_tensor x = {.dtype = inputs[i].tensor.dtype};
        if (!gyre_point_at(PyList_GetItem(arrays, i), &x)) return false;
        *status = gy_run_bind(run, inputs[i].path, x);
    }
    return true;
}

/* As _native.pyi describes it. */
static PyObject *call(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    enum { KNOWN, RUN, WATCH, INPUTS, ARRAYS, ARGUMENTS };
    if (count != ARGUMENTS) return PyErr_Format(PyExc_TypeError, "call takes 5 arguments");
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
    if (status != GY_OK) return PyLong_FromLong(status);
    int64_t output_count;
    const gy_field *outputs = gy_run_outputs(run, &output_count);
    return gyre_copy_as_tensors(args[KNOWN], outputs, output_count);
}

/* A library that takes the tensor renames the capsule. */
static void drop_unless_taken(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        gy_dlpack_free(PyCapsule_GetPointer(capsule, "dltensor"));
}

static PyObject *capsule(PyObject *module, PyObject *address) {
    (void)module;
    void *managed = PyLong_AsVoidPtr(address);
    PyObject *made = managed ? PyCapsule_New(managed, "dltensor", drop_unless_taken) : NULL;
    if (!made) gy_dlpack_free(managed);
    return made;
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef methods[] = {
        {"call", (PyCFunction)(void (*)(void))call, METH_FASTCALL, NULL},
        {"match", (PyCFunction)(void (*)(void))gyre_match, METH_FASTCALL, NULL},
        {"lone", (PyCFunction)(void (*)(void))gyre_lone, METH_FASTCALL, NULL},
        {"keep", (PyCFunction)(void (*)(void))gyre_keep, METH_FASTCALL, NULL},
        {"copies", (PyCFunction)(void (*)(void))gyre_copies, METH_FASTCALL, NULL},
        {"point", (PyCFunction)(void (*)(void))gyre_point, METH_FASTCALL, NULL},
        {"assemble", (PyCFunction)(void (*)(void))gyre_assemble, METH_FASTCALL, NULL},
        {"capsule", capsule, METH_O, NULL},
        {NULL, NULL, 0, NULL}};
    PyObject *module = gyre_cffi_module();
    PyObject *kept = module ? gyre_kept_type() : NULL;
    if (!kept || PyModule_AddObjectRef(module, "Kept", kept) != 0 ||
        PyModule_AddFunctions(module, methods) != 0)
        Py_CLEAR(module);
    Py_XDECREF(kept);
    return module;
}
