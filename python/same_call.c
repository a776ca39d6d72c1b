/* Each test gives 1 for a match, 0 for none, and -1 with an exception set. To find no match is
   always safe, since the caller then describes the nest in full. */
#include "same_call.h"

#include <stdint.h>

#include "gyre/base.h"
#include "known.h"

/* The arguments of `match`, and the lengths of the three kinds of pattern. */
enum { KNOWN, PATTERN, NEST, CONVERT, ARGUMENTS };
enum { FIXED = 1, CONTAINER = 2, INPUT = 3 };

typedef struct matcher {
    PyObject *const *args;
    PyObject *arrays;
} matcher;

static int matches(const matcher *m, PyObject *pattern, PyObject *x);

static PyObject *known(const matcher *m, enum known_item item) {
    return PyTuple_GetItem(m->args[KNOWN], item);
}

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

static int take_array(const matcher *m, PyObject *pattern, PyObject *array) {
    PyObject *found = PyObject_GetAttr(array, known(m, DTYPE_NAME));
    int same = found ? PyObject_RichCompareBool(found, PyTuple_GetItem(pattern, 0), Py_EQ) : -1;
    Py_XDECREF(found);
    if (same != 1) return same;
    bool is_bool = PyTuple_GetItem(pattern, 0) == PyTuple_GetItem(known(m, DTYPES), GY_BOOL);
    Py_buffer view;
    /* NumPy is slow to spell out a format, and only bools need theirs. */
    if (PyObject_GetBuffer(array, &view, is_bool ? PyBUF_RECORDS_RO : PyBUF_STRIDES) != 0)
        return -1;
    bool fits =
        has_layout(&view, PyTuple_GetItem(pattern, 1)) && !(is_bool && gyre_has_stray_bools(&view));
    PyBuffer_Release(&view);
    return !fits ? 0 : PyList_Append(m->arrays, array) == 0 ? 1 : -1;
}

/* Takes over the reference to `array`, which is None if there is no array to be had. */
static int take_found(const matcher *m, PyObject *pattern, PyObject *array) {
    int result = !array ? -1 : array == Py_None ? 0 : take_array(m, pattern, array);
    Py_XDECREF(array);
    return result;
}

/* Matches only what can be read as it is. */
static int matches_plainly(const matcher *m, PyObject *pattern, PyObject *x) {
    PyObject *type = (PyObject *)Py_TYPE(x), *literal = PyTuple_GetItem(pattern, 2);
    if (type == known(m, TENSOR)) {
        PyObject *own = PyObject_GetAttr(x, known(m, LITERAL_NAME));
        int result = own ? own == literal : -1;
        Py_XDECREF(own);
        if (result != 1) return result;
        return take_found(m, pattern, PyObject_GetAttr(x, known(m, ARRAY_NAME)));
    }
    bool is_numpy =
        type == known(m, NDARRAY) || PyObject_TypeCheck(x, (PyTypeObject *)known(m, GENERIC));
    return is_numpy && literal == Py_False ? take_array(m, pattern, x) : 0;
}

static int matches_input(const matcher *m, PyObject *pattern, PyObject *x) {
    int result = matches_plainly(m, pattern, x);
    if (result != 0) return result;
    return take_found(m, pattern, PyObject_CallFunctionObjArgs(m->args[CONVERT], x, pattern, NULL));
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
    if (count != ARGUMENTS) return PyErr_Format(PyExc_TypeError, "match takes 4 arguments");
    matcher m = {args, PyList_New(0)};
    int result = m.arrays ? matches(&m, args[PATTERN], args[NEST]) : -1;
    if (result == 1) return m.arrays;
    Py_XDECREF(m.arrays);
    return result == 0 ? Py_NewRef(Py_None) : NULL;
}
