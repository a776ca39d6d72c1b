/* Moves data between the library's host tensors and Python's arrays, tensors and nests. Through
   cffi that takes a few microseconds for each leaf. */
#ifndef GYRE_PYTHON_TRANSFER_H
#define GYRE_PYTHON_TRANSFER_H

#include "kept_object.h"

/* Sets the shape and the data of `x` to those of a dense array, which the caller keeps alive.
   Returns false with an exception set. */
bool gyre_point_at(PyObject *array, gy_tensor *x);

/* A list with a copy of each field, as a Tensor. */
PyObject *gyre_copy_as_tensors(PyObject *known, const gy_field *fields, int64_t count);

/* `copies`, `point` and `assemble` of _native.pyi. */
PyObject *gyre_copies(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *gyre_point(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *gyre_assemble(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
