/* Recurrent cells, and the drivers that run them over sequences.

   Inputs, outputs and states are nests, whose tensors have the batch as their first axis. Once a
   row's sequence has ended, it outputs zeros and keeps its state; scalars and arrays in the state
   belong to no row, and go on changing. */
#ifndef GYRE_RNN_H
#define GYRE_RNN_H

#include "gyre/variable.h"

/* ---- Cells */

/* Any callback is a cell: (gy_cell){my_step, NULL, my_data}. */
typedef struct gy_cell {
    gy_fn step; /* (input, state) to (output, state) */
    /* Makes the state to start from when the driver is given None. It gets one step's input, of
       which only the types and the batch size matter. May be NULL. */
    gy_fn zero_state;
    void *user;
} gy_cell;

typedef struct gy_cell_options {
    size_t size;
    const gy_var_options *kernel;           /* default: Glorot uniform */
    const gy_var_options *recurrent_kernel; /* default: orthogonal */
    const gy_var_options *bias;             /* default: zeros, but 1 for an LSTM's forget gate */
    gy_value (*activation)(gy_value x);     /* default: gy_tanh */
    bool reset_before;                      /* for a GRU: reset h, not its product */
} gy_cell_options;

/* The library's cells belong to the trace. One must not be used once a handle made beside it
   would have ended. Names and options are copied, but not the initial `data` that they point to.
   Bad arguments fail the trace.

   These four take [B, D], or [B] as one feature, and output h, which is [B, units]. With G gates
   they have "kernel" [D, G units], "recurrent_kernel" [units, G units] and "bias" [G units], under
   `name` and the scopes that are open when they step. Their other weights are frozen along with
   these: "input_norm" with the kernel, "recurrent_norm" with the recurrent kernel, and
   "output_norm" and "recurrent_bias" with the bias.

   Below, W is the kernel, U the recurrent kernel, b the bias and s the sigmoid. The layout and the
   order of the gates are those of Keras. */

/* h' = tanh(x W + h U + b). The state is h. */
GY_API gy_cell gy_simple_cell(gy_trace *t, const char *name, int64_t units,
                              const gy_cell_options *options);

/* x W + h U + b is split into the gates i, f, g, o. Then c' = s(f) c + s(i) tanh(g), and h' = s(o)
   tanh(c'). The state is (h, c). */
GY_API gy_cell gy_lstm_cell(gy_trace *t, const char *name, int64_t units,
                            const gy_cell_options *options);

/* An LSTM with `gy_layer_norm` on x W ("input_norm"), on h U ("recurrent_norm") and on the c that
   it outputs ("output_norm"). Only the last of them has a bias. */
GY_API gy_cell gy_layer_norm_lstm_cell(gy_trace *t, const char *name, int64_t units,
                                       const gy_cell_options *options);

/* a = x W + b and u = h U + "recurrent_bias" are each split into the gates z, r, n. Then h' = z h +
   (1 - z) n, where z = s(a_z + u_z), r = s(a_r + u_r) and n = tanh(a_n + r u_n). With
   `reset_before` there is no "recurrent_bias", and n = tanh(a_n + (r h) U_n). The state is h. */
GY_API gy_cell gy_gru_cell(gy_trace *t, const char *name, int64_t units,
                           const gy_cell_options *options);

/* Feeds each cell's output to the next. The state is the tuple of their states. */
GY_API gy_cell gy_stacked_cell(gy_trace *t, const gy_cell *cells, int64_t count);

/* Adds the cell's input to its output, leaf by leaf. */
GY_API gy_cell gy_residual_cell(gy_trace *t, gy_cell cell);

typedef struct gy_dropout_cell_options {
    size_t size;
    double input, output; /* rates for the float tensors of each, as in `gy_dropout` */
    /* The rate for h in the new state; an LSTM's c is never dropped. That is, it applies to the
       state's first leaf, and to the first leaf of each layer of a stack or other cell of the
       library inside, through any wrapper. A wrapper of your own may not change a stack's state
       both before and after stepping it, because the layers could then not be found. */
    double state;
    /* Use the same masks at every step. They are drawn when the cell is made, so make it inside the
       training step. */
    bool per_sequence;
} gy_dropout_cell_options;

GY_API gy_cell gy_dropout_cell(gy_trace *t, gy_cell cell, const gy_dropout_cell_options *options);

/* ---- Drivers. A `state` of None stands for the cell's zero state, if it has one. */

typedef struct gy_rnn_options {
    size_t size;
    /* Integers [B], taken as 0 if below and as T if above. No step past the longest is run, and the
       padding is never read, so it may hold NaN. A row of length 0 keeps its initial state. The
       cell gets zeros for finished rows, which matters only if it mixes rows, as a mean over the
       batch does.

       Padding also costs almost no time in the layers and masked losses around the loop. But eager
       code and small programs do compute it there, so mask any NaN before a product outside the
       cell reads it. */
    gy_value lengths;
    bool time_major;         /* inputs and outputs are [T, B, ...], not [B, T, ...] */
    int64_t gradient_memory; /* as for `gy_while` */

    /* Keeps the final state in frozen variables under this name, and starts the next run from it:
       for streaming and truncated back-propagation. `state` then serves the first run, and the
       rows where `reset`, one bool or [B], is true. B must be known while tracing.

       The variables are "NAME/state/..." and the bool "NAME/started". Setting that to false from
       the host resets the state too. They cannot be trained: if you unfreeze them, the driver
       freezes them again. The first `gy_run` of a program keeps its state in these variables, and
       each other run in its own memory. If two cells with different weights use one name, the
       second gets the name of its first weight appended. */
    const char *keep_state;
    gy_value reset;
} gy_rnn_options;

/* Runs the cell in one loop over inputs of [B, T, ...]. Returns (outputs, final state); the outputs
   always span T. B and T may be run-time sizes. An input of [B, T] reaches the cell as [B], which a
   cell of your own can take as tokens. */
GY_API gy_value gy_dynamic_rnn(gy_trace *t, gy_cell cell, gy_value inputs, gy_value state,
                               const gy_rnn_options *options);

/* The same, unrolled over a tuple of T inputs; the outputs are a tuple too. `time_major` and
   `gradient_memory` mean nothing here. */
GY_API gy_value gy_static_rnn(gy_trace *t, gy_cell cell, gy_value inputs, gy_value state,
                              const gy_rnn_options *options);

/* Runs `backward` from each row's last step to its first. Returns ((forward outputs, backward
   outputs), (forward state, backward state)). Lengths outside 0..T are an error, as is
   `keep_state`. */
GY_API gy_value gy_bidirectional_dynamic_rnn(gy_trace *t, gy_cell forward, gy_cell backward,
                                             gy_value inputs, gy_value forward_state,
                                             gy_value backward_state,
                                             const gy_rnn_options *options);

typedef struct gy_raw_rnn_options {
    size_t size;
    gy_value maximum_iterations; /* these two as for `gy_while` */
    int64_t gradient_memory;
} gy_raw_rnn_options;

/* Runs the cell until every row has finished, on inputs that `loop` chooses. `loop` maps
   (time, cell's output, cell's state, loop state) to (finished [B], next input, next state, emit,
   loop state). It is called first with time 0 and three Nones, and then after each step.

   The step at which a row finishes still counts, and finishing is permanent. None stands for the
   cell's state, the cell's output and the previous loop state. The first emit, unless None, only
   describes the others, without their batch axis.

   Finished rows emit zeros and keep their state, but their input and the loop state are not masked.
   A loop state that will change must be returned by the first call.

   Returns (emits [trips, B, ...], final state, final loop state). */
GY_API gy_value gy_raw_rnn(gy_trace *t, gy_cell cell, gy_fn loop, void *user,
                           const gy_raw_rnn_options *options);

/* Reverses the first lengths[b] steps of each row b, in each tensor of a nest, and leaves the rest
   in place. Lengths outside 0..T are an error; None reverses whole rows. */
GY_API gy_value gy_reverse_sequence(gy_value x, gy_value lengths, int64_t batch_axis,
                                    int64_t time_axis);

#endif
