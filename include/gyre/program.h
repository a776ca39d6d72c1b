/* Compiling a trace, and running the result.

   A program never changes. A run holds the scratch memory for calling it, so each stream or
   thread has a run of its own. A call is a transaction: if it fails or is cancelled, no variable
   has changed. */
#ifndef GYRE_PROGRAM_H
#define GYRE_PROGRAM_H

#include "gyre/trace.h"

typedef struct gy_program gy_program;
typedef struct gy_run gy_run;
typedef struct gy_publisher gy_publisher;

typedef struct gy_compile_options {
    size_t size;
    /* For finding faults and measuring: the optimisations to leave out, such as "fuse,hoist", or
       "all"; their names may change. Default: the environment variable GYRE_SKIP_PASSES. */
    const char *skip_passes;
    /* Programs run as machine code where that is possible, and elsewhere on the virtual machine.
       The results are the same but for a NaN's sign and payload, and so are errors, cancelling,
       checkpoints and reserved runs. With GY_ON it is an error if there can be no machine code.
       GY_OFF always uses the virtual machine. Default: GY_ON if the context has `native`. */
    gy_switch native;
} gy_compile_options;

/* Compiles what is needed for `outputs`, a nest of tensors and slices, and for the trace's
   assignments, checks and host calls. Reports the trace's error, if it has one. The trace is
   left as it was, and may be freed. */
GY_API gy_status gy_compile(gy_trace *t, gy_value outputs, const gy_compile_options *options,
                            gy_program **out);
GY_API void gy_program_free(gy_program *program);

/* False if a variable that the trace could have trained has been frozen, thawed or given other
   bounds since, for as long as that difference lasts. Calling or exporting the program then returns
   GY_OUT_OF_DATE, and does nothing. */
GY_API bool gy_program_is_current(const gy_program *program);

/* The optimised IR as text or as a graph, or the plan's steps. All are meant for people to read,
   and may change. */
typedef enum gy_print_format {
    GY_FORMAT_TEXT = 0,
    GY_FORMAT_GRAPHVIZ = 1,
    GY_FORMAT_PLAN = 2
} gy_print_format;

/* Writes the program as snprintf would, and returns the length of the whole text. */
GY_API int64_t gy_program_print(const gy_program *program, gy_print_format format, char *buffer,
                                int64_t capacity);

/* Writes the program, with its variables' present values, as `path`.c and `path`.h. They are C11,
   need only libc and libm, and have no malloc, thread or mutable global. The header also compiles
   as C++, and any number of exports can be linked together. Existing files are replaced only if
   they are exports. The program can have no iterator, host call or replicas.

   The program needs the bounds that `gy_run_reserve` does: `bounds` for each input with a run-time
   size, a bound in each `gy_dim_from`, and a limit on each loop that stacks values or has a
   gradient. A strided slice keeps its size's bound. So does a range of whole numbers whose ends are
   constants or sizes; for a fractional step, scale such a range.

   The path's last part, NAME, starts every public name. It must be 2 to 60 ASCII letters, digits
   and underscores, begin with a letter, and not be "gy". NAME_state has each variable that the
   program uses, the random counter included, and each optimizer's base learning rate. A program
   that assigns none of them can run on the constant NAME_initial. In NAME_inputs and NAME_outputs,
   a scalar is a number, a tensor of fixed shape is a pointer, and any other has `data` and `shape`.

   Members are named after variables, inputs and the paths of outputs. "gru/Kernel" becomes
   gru_kernel, "class" becomes class_, and the first item of a tuple item_0. A missing name, or one
   without ASCII letters or digits, becomes value. A second name that would give a_b gives a_b_2.

   After a failure, the `cause` of NAME_run is the message of the `gy_check` that failed, or else
   names the op and its scope, but not the values, step or trip. The code leaves the processor's
   handling of denormals as it is. NAME_STACK_SIZE is tested with gcc and clang on x86-64, and is
   usually several times what is used. */
GY_API gy_status gy_program_export(const gy_program *program, const char *path);

/* The run keeps the program alive. Runs that draw at the same time get different numbers. If the
   program keeps an RNN's state, one run at a time has it in the variables, and any other run has a
   state of its own, which starts afresh. */
GY_API gy_status gy_run_new(gy_program *program, gy_run **out);
GY_API void gy_run_free(gy_run *run);

/* Sets aside all the memory that any call can need, from the bounds of inputs and sizes and the
   limits of loops; it is an error if one that matters is missing. After that, a call in a
   one-thread context never allocates, locks, makes a system call or meets a fresh page. Without it,
   memory grows to the most that any call has needed. */
GY_API gy_status gy_run_reserve(gy_run *run);

/* Lets one thread train while another calls the run. Call this while neither thread is at work.

   From now on the run has its own copy of every variable, and its own position in the random
   stream. The variables that it only reads take their values from those of the same names in
   `source`; if that context has several models, enter the learner's weights first. A NULL `source`
   means the run's own variables. Those that the run assigns, such as an RNN's kept state, go on
   from their present values, and can no longer be read or set through the context.

   The two threads may share a context, but only in a one-thread context on the CPU is a call fit
   for real time. On a GPU, every call uploads the weights. */
GY_API gy_status gy_publisher_new(gy_run *run, gy_context *source, gy_publisher **out);

/* Copies the source's present values, as one set. Call it on the thread that trains, between steps
   or in a host call. It never waits for the run, and the run's next call takes the newest whole set
   without a lock, an allocation or a system call. */
GY_API gy_status gy_publish(gy_publisher *publisher);

/* The run goes on with the last set. */
GY_API void gy_publisher_free(gy_publisher *publisher);

/* The number of the set of values that the run's latest call used. Set 0 has the values from the
   time of `gy_publisher_new`. */
GY_API int64_t gy_run_edition(const gy_run *run);

/* Binds an input without copying it: each call reads the tensor's memory, until the input is bound
   again. The exception is one of the run's own results, which is copied now, so that a state can be
   fed back. */
GY_API gy_status gy_run_bind(gy_run *run, const char *name, gy_tensor tensor);

/* Runs the program once. Every input must be bound. */
GY_API gy_status gy_run_call(gy_run *run);

/* The results of the latest call, if it succeeded. They belong to the run, and last until its
   next call. None has no field; slices have two, with "values" and "indices" ending their paths. */
GY_API const gy_field *gy_run_outputs(const gy_run *run, int64_t *count);

/* One of those as a number; NaN if there is none at `path`, or if it is not a single element. */
GY_API double gy_run_number(const gy_run *run, const char *path);

/* The result at `path`, which is "" for a lone tensor. It is an error if there is none. */
GY_API gy_status gy_run_output(gy_run *run, const char *path, gy_tensor *out);

/* Makes the call in progress, or else the next one, return GY_CANCELLED at its next loop trip or
   commit. Safe from any thread and from a signal handler. */
GY_API void gy_run_cancel(gy_run *run);

/* Why the run's latest failing call failed. The text lasts until the run is next used. */
GY_API const char *gy_run_message(const gy_run *run);

#endif
