/* `Kept` of _native.pyi: Python's hold on a gy_kept. */
#ifndef GYRE_PYTHON_KEPT_OBJECT_H
#define GYRE_PYTHON_KEPT_OBJECT_H

#include "same_call.h" /* first, for Python.h */

#include "gyre/gyre.h"

typedef struct gyre_kept {
    PyObject base;
    gy_kept *kept;
    char literal;
} gyre_kept;

/* A new reference to a new type. */
PyObject *gyre_kept_type(void);

/* An object of that type, which takes over `kept` even if this fails. */
PyObject *gyre_kept_new(PyObject *type, gy_kept *kept, bool literal);

PyObject *gyre_shape_tuple(const gy_shape *shape);

#endif
