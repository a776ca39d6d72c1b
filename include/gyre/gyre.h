/* Gyre compiles a whole training loop into one program. This header brings in all of it.

   These rules hold wherever a declaration does not say otherwise.

   Owning.   An object that comes through `out` is the caller's, until its `_free`, which accepts
             NULL. Objects keep alive what they were made from, so any order of freeing is fine.
             Values belong to their trace, and variables to their model or context. Arguments are
             borrowed for the call: what is kept is copied. What a function returns by pointer is
             read-only.
   Failing.  A function that returns a `gy_status` leaves the cause in `gy_context_message`, and
             NULL in `*out`. One that takes a trace or a `gy_value` fails the trace instead, and
             returns poison, zero or NULL. Any other cannot fail, and finds a NULL object empty.
   Misuse.   It is an error to pass NULL, a stale or foreign handle, a value of the wrong kind, an
             unknown enum value, options of the wrong size, or a negative or overflowing size. So is
             using a run, an iterator, a dataset or a trainer from its own callback. A NULL object
             gives GY_INVALID without a message.
   Calling.  A callback's `user` is passed on untouched, and must last for as long as the callback
             can run: during the call, unless a `release` or an object's lifetime says more. It
             comes after the inputs of a callback that gets a trace or a context, and else first.
   Options.  A struct that begins with `size` is set to its own `sizeof`. Zero in a field, or NULL
             for all options, means the default. A later release may add fields at the end of such a
             struct, and of `gy_replica` and `gy_input_context`, which only the library makes; it
             may also add values to an enum. CHANGELOG.md names any other change. */
#ifndef GYRE_H
#define GYRE_H

#include "gyre/array.h"
#include "gyre/base.h"
#include "gyre/binding.h"
#include "gyre/checkpoint.h"
#include "gyre/context.h"
#include "gyre/control.h"
#include "gyre/controller.h"
#include "gyre/cxx.h"
#include "gyre/data.h"
#include "gyre/dataset.h"
#include "gyre/file.h"
#include "gyre/fit.h"
#include "gyre/fourier.h"
#include "gyre/grad.h"
#include "gyre/graph.h"
#include "gyre/iterator.h"
#include "gyre/layers.h"
#include "gyre/layout.h"
#include "gyre/linalg.h"
#include "gyre/losses.h"
#include "gyre/metrics.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "gyre/optimizer.h"
#include "gyre/program.h"
#include "gyre/replicas.h"
#include "gyre/rnn.h"
#include "gyre/slices.h"
#include "gyre/solvers.h"
#include "gyre/summary.h"
#include "gyre/trace.h"
#include "gyre/train.h"
#include "gyre/transforms.h"
#include "gyre/variable.h"
#include "gyre/weights.h"

#endif
