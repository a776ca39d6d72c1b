/* A binding is the value that a variable has in one scope of a trace. */
#ifndef GYRE_TRACE_BINDINGS_H
#define GYRE_TRACE_BINDINGS_H

#include "trace/tracer.h"

/* Checks the variable, and notes that the trace uses it. False if the trace has failed. */
bool trace_use_variable(gy_trace *t, gy_var *var);

/* The value that the user gets from a binding of the current scope. Its gradient goes to the
   variable. */
ir_value *binding_read(gy_trace *t, binding *b);

#endif
