/* A function here that makes an object returns a new reference, or NULL with an exception set. */
#include "transfer.h"

#include <string.h>

#include "known.h"

/* ---- From Python */

bool gyre_point_at(PyObject *array, gy_tensor *x) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS) != 0) return false;
    x->data = view.buf;
    x->shape = (gy_shape){.rank = view.ndim};
    for (int axis = 0; axis < view.ndim && axis < GY_MAX_RANK; axis++)
        x->shape.dims[axis] = view.shape[axis];
    PyBuffer_Release(&view);
    return true;
}

PyObject *gyre_point(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (count != 2) return PyErr_Format(PyExc_TypeError, "point takes 2 arguments");
    gy_tensor *tensors = PyLong_AsVoidPtr(args[0]);
    Py_ssize_t size = PyList_Size(args[1]);
    if (PyErr_Occurred()) return NULL;
    for (Py_ssize_t i = 0; i < size; i++)
        if (!gyre_point_at(PyList_GetItem(args[1], i), &tensors[i])) return NULL;
    Py_RETURN_NONE;
}

/* ---- To Python */

static PyObject *copy_of(const gy_tensor *x, PyObject *empty, PyObject *dtypes) {
    PyObject *dtype = PyTuple_GetItem(dtypes, x->dtype);
    PyObject *sizes = dtype ? gyre_shape_tuple(&x->shape) : NULL;
    PyObject *array = sizes ? PyObject_CallFunctionObjArgs(empty, sizes, dtype, NULL) : NULL;
    Py_XDECREF(sizes);
    Py_buffer view;
    if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) != 0) {
        Py_XDECREF(array);
        return NULL;
    }
    if (view.len) memcpy(view.buf, x->data, (size_t)view.len);
    PyBuffer_Release(&view);
    return array;
}

static PyObject *copy_each(const gy_field *fields, int64_t count, PyObject *empty,
                           PyObject *dtypes) {
    PyObject *arrays = PyList_New(count);
    for (int64_t i = 0; arrays && i < count; i++) {
        PyObject *array = copy_of(&fields[i].tensor, empty, dtypes);
        if (!array || PyList_SetItem(arrays, i, array) != 0) Py_CLEAR(arrays);
    }
    return arrays;
}

PyObject *gyre_copies(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (count != 4) return PyErr_Format(PyExc_TypeError, "copies takes 4 arguments");
    const gy_field *fields = PyLong_AsVoidPtr(args[0]);
    int64_t field_count = PyLong_AsLongLong(args[1]);
    return PyErr_Occurred() ? NULL : copy_each(fields, field_count, args[2], args[3]);
}

/* What `new_tensor(array)` of _values.py makes. */
static PyObject *tensor_of(PyObject *known, PyObject *array) {
    PyObject *tensor = PyType_GenericAlloc((PyTypeObject *)PyTuple_GetItem(known, TENSOR), 0);
    for (int name = ARRAY_NAME; tensor && name <= VALUE_NAME; name++) {
        PyObject *value = name == ARRAY_NAME ? array : name == LITERAL_NAME ? Py_False : Py_None;
        if (PyObject_SetAttr(tensor, PyTuple_GetItem(known, name), value) != 0) Py_CLEAR(tensor);
    }
    return tensor;
}

PyObject *gyre_copy_as_tensors(PyObject *known, const gy_field *fields, int64_t count) {
    PyObject *items =
        copy_each(fields, count, PyTuple_GetItem(known, EMPTY), PyTuple_GetItem(known, DTYPES));
    for (int64_t i = 0; items && i < count; i++) {
        PyObject *tensor = tensor_of(known, PyList_GetItem(items, i));
        if (!tensor || PyList_SetItem(items, i, tensor) != 0) Py_CLEAR(items);
    }
    return items;
}

/* ---- Nests. An outline was made by recursion in Python, so its depth is within Python's limit. */

static PyObject *assemble(PyObject *outline, PyObject *leaves);

static PyObject *assemble_tuple(PyObject *outline, PyObject *leaves) {
    Py_ssize_t count = PyTuple_Size(outline);
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) {
        PyObject *item = assemble(PyTuple_GetItem(outline, i), leaves);
        if (!item || PyTuple_SetItem(tuple, i, item) != 0) Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *assemble_dict(PyObject *outline, PyObject *leaves) {
    PyObject *dict = PyDict_Copy(outline), *key, *part; /* a copy never has to grow */
    for (Py_ssize_t position = 0; dict && PyDict_Next(outline, &position, &key, &part);) {
        PyObject *item = assemble(part, leaves);
        if (!item || PyDict_SetItem(dict, key, item) != 0) Py_CLEAR(dict);
        Py_XDECREF(item);
    }
    return dict;
}

static PyObject *assemble(PyObject *outline, PyObject *leaves) {
    if (PyLong_CheckExact(outline))
        return Py_XNewRef(PyList_GetItem(leaves, PyLong_AsSsize_t(outline)));
    if (PyTuple_CheckExact(outline)) return assemble_tuple(outline, leaves);
    if (PyDict_CheckExact(outline)) return assemble_dict(outline, leaves);
    if (outline == Py_None) Py_RETURN_NONE;
    return PyObject_CallFunctionObjArgs(outline, leaves, NULL);
}

PyObject *gyre_assemble(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (count != 2) return PyErr_Format(PyExc_TypeError, "assemble takes 2 arguments");
    return assemble(args[0], args[1]);
}
