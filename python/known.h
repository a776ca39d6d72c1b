/* The module keeps no state, so Python passes it the types, functions and attribute names that it
   works with, in the tuple KNOWN of _values.py. These are the positions in that tuple. */
#ifndef GYRE_PYTHON_KNOWN_H
#define GYRE_PYTHON_KNOWN_H

enum known_item {
    KEPT,
    TENSOR,
    OPERAND,
    NDARRAY,
    GENERIC, /* the base of NumPy's scalars */
    EMPTY,   /* np.empty */
    DTYPES,  /* NumPy's type for each gy_dtype */
    DTYPE_NAME,
    ARRAY_NAME, /* this and the rest name the slots of a Tensor */
    LITERAL_NAME,
    KEPT_NAME,
    TRACE_NAME,
    VALUE_NAME,
};

#endif
