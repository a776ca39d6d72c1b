/* To decline is always safe, since the caller then makes the op in the general way. So this takes
   only what is plain, and leaves all else, with every error and its message, to that way. */
#include "lone.h"

#include <string.h>

#include "known.h"

/* The arguments of `lone`. */
enum { KNOWN, CONTEXT, ADDRESS, OP, FORM, OPERANDS, DETAIL, ARGUMENTS };

/* The numbers of a cut. */
enum { CUT_AXIS, CUT_START, CUT_COUNT, CUT_DROPS_AXIS, CUT_NUMBERS };

enum { MOST_OPERANDS = 64 };

typedef struct lone_call {
    PyObject *const *args;
    gy_trace *t;
    int count;
    gy_value values[MOST_OPERANDS];
    bool is_numpy_scalar[MOST_OPERANDS];

    /* What the op takes besides tensors. */
    int64_t number;
    gy_shape shape;
    gy_axes axes;
    int cut_count;
    int64_t cuts[GY_MAX_RANK][GY_MAX_RANK];
} lone_call;

static PyObject *known(const lone_call *c, int item) {
    return PyTuple_GetItem(c->args[KNOWN], item);
}

/* ---- Operands. Each function gives None for one that is declined. */

static bool dtype_of(const Py_buffer *view, gy_dtype *out) {
    static const char formats[] = {[GY_F32] = 'f', [GY_F64] = 'd', [GY_I32] = 'i',
                                   [GY_I64] = 'l', [GY_U8] = 'B',  [GY_BOOL] = '?'};
    const char *found = memchr(formats, view->format[0], sizeof formats);
    if (found) *out = (gy_dtype)(found - formats);
    return found && !view->format[1] && view->itemsize == gy_dtype_size(*out);
}

static void release_array(void *array) {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF((PyObject *)array);
    PyGILState_Release(state);
}

/* A result may share an array that `lasts`. A user's may change as soon as the op is over. */
static gy_value array_value(gy_trace *t, PyObject *array, bool lasts) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) return GY_NONE;
    gy_tensor x = {.shape.rank = view.ndim, .data = view.buf};
    bool is_plain = view.ndim <= GY_MAX_RANK && dtype_of(&view, &x.dtype) &&
                    (uintptr_t)view.buf % (size_t)view.itemsize == 0 &&
                    (lasts || !gyre_has_stray_bools(&view));
    for (int axis = 0; is_plain && axis < view.ndim; axis++) x.shape.dims[axis] = view.shape[axis];
    PyBuffer_Release(&view);
    if (!is_plain) return GY_NONE;
    return lasts ? gy_borrow(t, x, Py_NewRef(array), release_array) : gy_borrow(t, x, NULL, NULL);
}

/* For an attribute that its object keeps alive. */
static PyObject *attribute(PyObject *x, PyObject *name) {
    PyObject *value = PyObject_GetAttr(x, name);
    Py_XDECREF(value);
    return value;
}

static gy_value tensor_value(const lone_call *c, PyObject *x) {
    PyObject *kept = attribute(x, known(c, KEPT_NAME));
    if (!kept) return GY_NONE;
    if (kept != Py_None) return gy_kept_value(c->t, ((gyre_kept *)kept)->kept);
    PyObject *array = attribute(x, known(c, ARRAY_NAME));
    if (!array || array == Py_None) return GY_NONE;
    gy_value value = array_value(c->t, array, true);
    if (!value.context) return GY_NONE;
    return attribute(x, known(c, LITERAL_NAME)) == Py_True ? gy_literal(value) : value;
}

static gy_value variable_value(const lone_call *c, PyObject *x) {
    PyObject *context = PyObject_GetAttrString(x, "context");
    PyObject *address = context == c->args[CONTEXT] ? PyObject_GetAttrString(x, "_address") : NULL;
    const gy_var *var = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(context);
    Py_XDECREF(address);
    return var ? gy_borrow(c->t, gy_var_peek(var), NULL, NULL) : GY_NONE;
}

static gy_value operand_value(const lone_call *c, PyObject *x, bool *is_numpy_scalar) {
    PyObject *type = (PyObject *)Py_TYPE(x);
    *is_numpy_scalar = false;
    if (type == known(c, TENSOR)) return tensor_value(c, x);
    if (type == known(c, NDARRAY)) return array_value(c->t, x, false);
    if (PyFloat_CheckExact(x)) return gy_scalar(c->t, PyFloat_AsDouble(x));
    if (PyLong_CheckExact(x)) return gy_int(c->t, PyLong_AsLongLong(x));
    if (PyBool_Check(x)) return gy_bool(c->t, x == Py_True);
    if (PyObject_TypeCheck(x, (PyTypeObject *)known(c, OPERAND))) return variable_value(c, x);
    *is_numpy_scalar = PyObject_TypeCheck(x, (PyTypeObject *)known(c, GENERIC));
    gy_value value = *is_numpy_scalar ? array_value(c->t, x, false) : GY_NONE;
    gy_tensor data;
    /* A date shows itself as a vector of bytes. */
    return value.context && gy_fetch(value, &data) == GY_OK && !data.shape.rank ? value : GY_NONE;
}

static bool read_operands(lone_call *c) {
    Py_ssize_t count = PyTuple_Size(c->args[OPERANDS]);
    if (count < 1 || count > MOST_OPERANDS) return false;
    for (c->count = 0; c->count < count; c->count++) {
        PyObject *x = PyTuple_GetItem(c->args[OPERANDS], c->count);
        c->values[c->count] = operand_value(c, x, &c->is_numpy_scalar[c->count]);
        if (!c->values[c->count].context || PyErr_Occurred()) return false;
    }
    return true;
}

/* `together` of _values.py, for the operands from `first` on. */
static void bring_together(lone_call *c, int first) {
    bool has_tensor = false;
    for (int i = first; i < c->count; i++)
        has_tensor = has_tensor || (!c->is_numpy_scalar[i] && !gy_is_literal(c->values[i]));
    for (int i = first; has_tensor && i < c->count; i++)
        if (c->is_numpy_scalar[i]) c->values[i] = gy_literal(c->values[i]);
}

/* ---- The rest of the arguments */

static bool read_number(PyObject *x, int64_t *out) {
    if (!x || !PyLong_CheckExact(x)) return false;
    *out = PyLong_AsLongLong(x);
    return !PyErr_Occurred();
}

/* One int, or a tuple or a list of them. */
static bool read_numbers(PyObject *x, int64_t *count, int64_t *numbers) {
    bool is_tuple = PyTuple_CheckExact(x), is_many = is_tuple || PyList_CheckExact(x);
    *count = is_many ? PySequence_Size(x) : 1;
    bool read = *count <= GY_MAX_RANK;
    for (int i = 0; read && i < *count; i++) {
        PyObject *item = !is_many ? x : is_tuple ? PyTuple_GetItem(x, i) : PyList_GetItem(x, i);
        read = read_number(item, &numbers[i]);
    }
    return read;
}

static bool read_axes(lone_call *c, PyObject *detail) {
    PyObject *chosen, *keep;
    if (!PyArg_UnpackTuple(detail, "axes", 2, 2, &chosen, &keep) || !PyBool_Check(keep))
        return false;
    int64_t count = 0;
    if (chosen != Py_None && !read_numbers(chosen, &count, c->axes.axes)) return false;
    for (int64_t rank = chosen == Py_None ? gy_shape_of(c->values[0]).rank : 0; count < rank;
         count++)
        c->axes.axes[count] = count;
    c->axes.count = count;
    c->axes.keep = keep == Py_True;
    return true;
}

static bool read_cuts(lone_call *c, PyObject *list) {
    Py_ssize_t count = PyList_Size(list);
    bool read = count >= 0 && count <= GY_MAX_RANK;
    for (c->cut_count = 0; read && c->cut_count < count; c->cut_count++) {
        int64_t numbers;
        read = read_numbers(PyList_GetItem(list, c->cut_count), &numbers, c->cuts[c->cut_count]) &&
               numbers == CUT_NUMBERS;
    }
    return read;
}

static bool read_detail(lone_call *c, char form) {
    PyObject *detail = c->args[DETAIL];
    if (form == '=' || form == '?') bring_together(c, form == '?');
    switch (form) {
    case 'a': return read_axes(c, detail);
    case 'c': return read_cuts(c, detail);
    case 's': return read_numbers(detail, &c->shape.rank, c->shape.dims);
    case 'd':
    case 'i':
    case 'j': return read_number(detail, &c->number);
    default: return true;
    }
}

/* ---- The call */

typedef void (*any_function)(void);

#define CALL(op, ...) ((gy_value(*)(__VA_ARGS__))(op))

static gy_value cut(const lone_call *c) {
    gy_value x = c->values[0];
    for (int i = 0; i < c->cut_count; i++) {
        const int64_t *numbers = c->cuts[i];
        x = gy_slice(x, numbers[CUT_AXIS], numbers[CUT_START], numbers[CUT_COUNT]);
        if (numbers[CUT_DROPS_AXIS]) x = gy_squeeze(x, numbers[CUT_AXIS]);
    }
    return x;
}

static gy_value perform(const lone_call *c, char form, any_function op) {
    const gy_value *x = c->values;
    gy_tensor fetched;
    switch (form) {
    case 'c': return cut(c);
    case 'k': return x[0];
    case 'o': gy_fetch(x[0], &fetched); return x[0];
    case 'a': return CALL(op, gy_value, const gy_axes *)(x[0], &c->axes);
    case 's': return CALL(op, gy_value, gy_shape)(x[0], c->shape);
    case 'd': return CALL(op, gy_value, gy_dtype)(x[0], (gy_dtype)c->number);
    case 'i': return CALL(op, gy_value, int64_t)(x[0], c->number);
    case 'j': return CALL(op, gy_value, int64_t)(gy_tuple(c->t, x, c->count), c->number);
    default: break;
    }
    if (c->count == 1) return CALL(op, gy_value)(x[0]);
    if (c->count == 2) return CALL(op, gy_value, gy_value)(x[0], x[1]);
    return CALL(op, gy_value, gy_value, gy_value)(x[0], x[1], x[2]);
}

/* NULL if the call is declined, or fails. */
static gy_kept *run(lone_call *c, bool *literal) {
    any_function op = __extension__(any_function) PyLong_AsVoidPtr(c->args[OP]);
    char form = (char)PyUnicode_ReadChar(c->args[FORM], 0);
    if (PyErr_Occurred() || !read_operands(c) || !read_detail(c, form)) return NULL;

    gy_kept *kept;
    PyThreadState *thread = PyEval_SaveThread();
    gy_value y = perform(c, form, op);
    *literal = gy_is_literal(y);
    bool done = gy_keep(y, &kept) == GY_OK && gy_trace_commit(c->t) == GY_OK;
    PyEval_RestoreThread(thread);
    if (!done) gy_kept_free(kept);
    return done ? kept : NULL;
}

PyObject *gyre_lone(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (count != ARGUMENTS) return PyErr_Format(PyExc_TypeError, "lone takes 7 arguments");
    lone_call c;
    c.args = args;
    gy_context *context = PyLong_AsVoidPtr(args[ADDRESS]);
    bool literal = false;
    gy_trace_new(context, GY_OPTIONS(gy_trace_options, .eager = true), &c.t);
    gy_kept *kept = c.t ? run(&c, &literal) : NULL;
    PyErr_Clear();
    gy_trace_free(c.t);
    return kept ? gyre_kept_new(known(&c, KEPT), kept, literal) : Py_NewRef(Py_None);
}

PyObject *gyre_keep(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (count != 4) return PyErr_Format(PyExc_TypeError, "keep takes 4 arguments");
    gy_value x = {PyLong_AsVoidPtr(args[1]), (uint32_t)PyLong_AsUnsignedLong(args[2]),
                  (uint32_t)PyLong_AsUnsignedLong(args[3])};
    if (PyErr_Occurred()) return NULL;
    gy_kept *kept = NULL;
    if (gy_kind_of(x) == GY_KIND_TENSOR) gy_keep(x, &kept);
    return kept ? gyre_kept_new(args[0], kept, gy_is_literal(x)) : Py_NewRef(Py_None);
}
