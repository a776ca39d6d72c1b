#include "kept_object.h"

#include <structmember.h>

PyObject *gyre_shape_tuple(const gy_shape *shape) {
    PyObject *sizes = PyTuple_New(shape->rank);
    for (int64_t axis = 0; sizes && axis < shape->rank; axis++) {
        PyObject *size = PyLong_FromLongLong(shape->dims[axis]);
        if (!size || PyTuple_SetItem(sizes, axis, size) != 0) Py_CLEAR(sizes);
    }
    return sizes;
}

PyObject *gyre_kept_new(PyObject *type, gy_kept *kept, bool literal) {
    gyre_kept *self = PyObject_New(gyre_kept, (PyTypeObject *)type);
    if (!self) {
        gy_kept_free(kept);
        return NULL;
    }
    self->kept = kept;
    self->literal = (char)literal;
    return &self->base;
}

static gy_tensor tensor_of(PyObject *self) { return gy_kept_tensor(((gyre_kept *)self)->kept); }

static void deallocate(PyObject *self) {
    PyObject *type = (PyObject *)Py_TYPE(self);
    gy_kept_free(((gyre_kept *)self)->kept);
    PyObject_Free(self);
    Py_DECREF(type);
}

static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
    gy_tensor x = tensor_of(self);
    if (x.data)
        return PyBuffer_FillInfo(view, self, x.data,
                                 gy_shape_count(x.shape) * gy_dtype_size(x.dtype), 1, flags);
    view->obj = NULL;
    PyErr_SetString(PyExc_BufferError, "the elements are out of order");
    return -1;
}

static PyObject *get_address(PyObject *self, void *unused) {
    (void)unused;
    return PyLong_FromVoidPtr(((gyre_kept *)self)->kept);
}

static PyObject *get_dtype(PyObject *self, void *unused) {
    (void)unused;
    return PyLong_FromLong(tensor_of(self).dtype);
}

static PyObject *get_shape(PyObject *self, void *unused) {
    (void)unused;
    gy_tensor x = tensor_of(self);
    return gyre_shape_tuple(&x.shape);
}

static PyObject *get_in_order(PyObject *self, void *unused) {
    (void)unused;
    return PyBool_FromLong(tensor_of(self).data != NULL);
}

/* A slot holds a function as `void *`, which POSIX allows and ISO C does not. */
#define FUNCTION(f) __extension__(void *)(f)

PyObject *gyre_kept_type(void) {
    static PyGetSetDef properties[] = {{.name = "address", .get = get_address},
                                       {.name = "dtype", .get = get_dtype},
                                       {.name = "shape", .get = get_shape},
                                       {.name = "in_order", .get = get_in_order},
                                       {0}};
    static PyMemberDef members[] = {
        {"literal", T_BOOL, offsetof(gyre_kept, literal), READONLY, NULL}, {0}};
    PyType_Slot slots[] = {{Py_tp_dealloc, FUNCTION(deallocate)},
                           {Py_bf_getbuffer, FUNCTION(get_buffer)},
                           {Py_tp_getset, properties},
                           {Py_tp_members, members},
                           {0}};
    return PyType_FromSpec(&(PyType_Spec){"gyre._native.Kept", sizeof(gyre_kept), 0,
                                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                          slots});
}
