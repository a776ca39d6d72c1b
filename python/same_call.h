/* Whether a nest is like the one before it: the arguments of a call, or an element of a generator.
   Describing it in Python, to find that out, takes longer than a small program runs. */
#ifndef GYRE_PYTHON_SAME_CALL_H
#define GYRE_PYTHON_SAME_CALL_H

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdbool.h>

/* `match` of _native.pyi. */
PyObject *gyre_match(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* NumPy takes any byte but 0 for true, and the library only 1. */
bool gyre_has_stray_bools(const Py_buffer *view);

#endif
