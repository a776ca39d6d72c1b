/* Each test gives 1 for a match, 0 for none, and -1 with an exception set. To find no match is
   always safe, since the caller then describes the arguments in full. */
#include "same_call.h"

#include <stdint.h>

/* The arguments of `match`, and the lengths of the three kinds of pattern. */
enum { PATTERN, NEST, AS_ARRAY, NDARRAY, GET_DTYPE, ARGUMENTS };
enum { FIXED = 1, CONTAINER = 2, INPUT = 3 };

typedef struct matcher {
    PyObject *const *args;
    PyObject *arrays;
} matcher;

static int matches(const matcher *m, PyObject *pattern, PyObject *x);

static bool has_layout(const Py_buffer *view, PyObject *sizes) {
    if (view->ndim != PyTuple_Size(sizes) || (uintptr_t)view->buf % (size_t)view->itemsize)
        return false;
    for (int axis = 0; axis < view->ndim; axis++) {
        PyObject *size = PyTuple_GetItem(sizes, axis);
        if (size != Py_None && PyLong_AsSsize_t(size) != view->shape[axis]) return false;
    }
    return PyBuffer_IsContiguous(view, 'C');
}

bool gyre_has_stray_bools(const Py_buffer *view) {
    if (view->format[0] != '?') return false;
    uint8_t bits = 0;
    for (Py_ssize_t i = 0; i < view->len; i++) bits |= ((const uint8_t *)view->buf)[i];
    return bits > 1;
}

static int take_array(const matcher *m, PyObject *dtype, PyObject *sizes, PyObject *array) {
    PyObject *found = PyObject_CallFunctionObjArgs(m->args[GET_DTYPE], array, NULL);
    int same = found ? PyObject_RichCompareBool(found, dtype, Py_EQ) : -1;
    Py_XDECREF(found);
    if (same != 1) return same;
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO) != 0) return -1;
    bool fits = has_layout(&view, sizes) && !gyre_has_stray_bools(&view);
    PyBuffer_Release(&view);
    return !fits ? 0 : PyList_Append(m->arrays, array) == 0 ? 1 : -1;
}

static int matches_input(const matcher *m, PyObject *pattern, PyObject *x) {
    PyObject *dtype = PyTuple_GetItem(pattern, 0), *sizes = PyTuple_GetItem(pattern, 1);
    PyObject *literal = PyTuple_GetItem(pattern, 2);
    if ((PyObject *)Py_TYPE(x) == m->args[NDARRAY])
        return literal == Py_False ? take_array(m, dtype, sizes, x) : 0;
    PyObject *array = PyObject_CallFunctionObjArgs(m->args[AS_ARRAY], x, literal, NULL);
    int result = !array ? -1 : array == Py_None ? 0 : take_array(m, dtype, sizes, array);
    Py_XDECREF(array);
    return result;
}

/* `items` is a tuple. */
static int matches_each(const matcher *m, PyObject *parts, PyObject *items) {
    Py_ssize_t count = PyTuple_Size(parts);
    int result = PyTuple_Size(items) == count;
    for (Py_ssize_t i = 0; result == 1 && i < count; i++)
        result = matches(m, PyTuple_GetItem(parts, i), PyTuple_GetItem(items, i));
    return result;
}

/* Comparing keys and matching items can run Python, which may change the dict. */
static int matches_dict(const matcher *m, PyObject *parts, PyObject *dict) {
    Py_ssize_t count = PyTuple_Size(parts) / 2, position = 0;
    int result = PyDict_Size(dict) == count;
    for (Py_ssize_t i = 0; result == 1 && i < count; i++) {
        PyObject *key, *item;
        if (!PyDict_Next(dict, &position, &key, &item)) return 0;
        Py_INCREF(key);
        Py_INCREF(item);
        result = PyObject_RichCompareBool(PyTuple_GetItem(parts, 2 * i), key, Py_EQ);
        if (result == 1) result = matches(m, PyTuple_GetItem(parts, 2 * i + 1), item);
        Py_DECREF(key);
        Py_DECREF(item);
    }
    return result;
}

static int matches_container(const matcher *m, PyObject *kind, PyObject *parts, PyObject *x) {
    if ((PyObject *)Py_TYPE(x) != kind) return 0;
    if (PyDict_Check(x)) return PyDict_CheckExact(x) ? matches_dict(m, parts, x) : 0;
    PyObject *items = PySequence_Tuple(x);
    int result = items ? matches_each(m, parts, items) : -1;
    Py_XDECREF(items);
    return result;
}

static int matches(const matcher *m, PyObject *pattern, PyObject *x) {
    switch (PyTuple_Size(pattern)) {
    case FIXED: return PyTuple_GetItem(pattern, 0) == x;
    case CONTAINER:
        return matches_container(m, PyTuple_GetItem(pattern, 0), PyTuple_GetItem(pattern, 1), x);
    case INPUT: return matches_input(m, pattern, x);
    default: return PyErr_Occurred() ? -1 : 0;
    }
}

PyObject *gyre_match(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (count != ARGUMENTS) return PyErr_Format(PyExc_TypeError, "match takes 5 arguments");
    matcher m = {args, PyList_New(0)};
    int result = m.arrays ? matches(&m, args[PATTERN], args[NEST]) : -1;
    if (result == 1) return m.arrays;
    Py_XDECREF(m.arrays);
    return result == 0 ? Py_NewRef(Py_None) : NULL;
}
