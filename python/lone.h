/* Eager ops outside any step. Through cffi, one op takes a dozen crossings, each of which costs
   more than adding two small arrays. */
#ifndef GYRE_PYTHON_LONE_H
#define GYRE_PYTHON_LONE_H

#include "kept_object.h"

/* `lone` and `keep` of _native.pyi. */
PyObject *gyre_lone(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *gyre_keep(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
