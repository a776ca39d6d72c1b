/* Checkpoints: a copy of a context's variables and an iterator's position, in the safetensors
   format. One lives in memory, and can be written to a file or read from any such file. */
#ifndef GYRE_CHECKPOINT_H
#define GYRE_CHECKPOINT_H

#include "gyre/iterator.h"

typedef struct gy_checkpoint gy_checkpoint;

/* An entry of the file's metadata, in UTF-8. Keys that begin with "gyre." are the library's. */
typedef struct gy_note {
    const char *key, *text;
} gy_note;

/* What becomes of a tensor that has no variable of its name. */
typedef enum gy_extra {
    GY_EXTRA_REFUSE = 0,
    GY_EXTRA_IGNORE = 1,
    /* make one, which `gy_parameter` will find, and will freeze if it is asked to */
    GY_EXTRA_CREATE = 2,
} gy_extra;

typedef struct gy_checkpoint_options {
    size_t size;
    gy_iterator *iterator; /* whose position is saved or restored too */

    /* These three choose which names take part, among the variables and in the checkpoint alike. A
       scope such as "adam" covers that name, and all that begin with "adam/". */
    bool weights_only; /* leave out the global step, the random counter and the seed */
    const char *only_scope, *except_scope;

    /* For `gy_checkpoint_new` only. */
    const gy_note *notes;
    int64_t note_count;

    /* For `gy_checkpoint_restore` only. */
    gy_extra extra;
    bool allow_missing; /* a variable without a tensor stays as it is */

    /* If this is true, all that only continues a run takes no part, in saving or in restoring: what
       `weights_only` leaves out, the optimizers' state, and the states that RNNs keep. */
    int64_t for_inference;
} gy_checkpoint_options;

/* Copies the variables that can be found by name on this thread (see weights.h), and adds a format
   version and a checksum. Here and in a restore, it is an error if the options choose no weights,
   or give a scope that covers no name. But `except_scope` may always be an optimizer's default
   name.

   Inside a model's weights, and in `gy_model_fit`, a checkpoint holds that model's set, the other
   variables that its steps and callbacks use, and the random counter. An optimizer without a name
   is stored as "adam", "sgd" and so on, however many were made before it. So such a checkpoint can
   be restored in any process, whatever else its context has. */
GY_API gy_status gy_checkpoint_new(gy_context *context, const gy_checkpoint_options *options,
                                   gy_checkpoint **out);

/* Both take any safetensors file, and verify the checksum of one that Gyre wrote. F16 and BF16
   widen to f32. The bytes are copied, so the file may change afterwards. */
GY_API gy_status gy_checkpoint_read(gy_context *context, const char *path, gy_checkpoint **out);
GY_API gy_status gy_checkpoint_parse(gy_context *context, const void *bytes, int64_t size,
                                     gy_checkpoint **out);

GY_API void gy_checkpoint_free(gy_checkpoint *checkpoint);

/* Sets the variables of the checkpoint's context, and the iterator. If any name, type or shape does
   not match, the error lists them, and nothing is changed. When the random counter is restored, a
   context whose seed is not fixed also gets the checkpoint's seed, which is taken to be 0 if the
   checkpoint records none.

   The options for common cases are these:
   - To load only the weights, as into a trainer after `gy_trainer_prepare`, set `for_inference`.
   - To load them before anything is traced, set `extra` to GY_EXTRA_CREATE.
   - To load part of a model, give `only_scope`, or else `allow_missing` and GY_EXTRA_IGNORE.
   - To load one of several models, call `gy_weights_enter` first. Otherwise the newest model is
     loaded, even if it has not run yet, and a later call fails if it suggests that you meant
     another.
   - If the names or layouts are another framework's, pass `gy_checkpoint_tensors` to
     `gy_var_set`. */
GY_API gy_status gy_checkpoint_restore(const gy_checkpoint *checkpoint,
                                       const gy_checkpoint_options *options);

/* Writes a temporary file, syncs it and renames it: `path` never holds part of a checkpoint, and a
   failure leaves it as it was. An existing file keeps its mode, and a symbolic link is followed. It
   is GY_CHECK_FAILED if weights that are finite in that file have become NaN or infinite. To
   inspect such weights, write a new file. */
GY_API gy_status gy_checkpoint_write(const gy_checkpoint *checkpoint, const char *path);

/* Writes BASE-ID.safetensors, where ID is one more than the highest there, or else 0. Then removes
   all but the `keep` highest: 0 means 5, and a negative number keeps all. `id` may be NULL. Weights
   that have become NaN or infinite since the previous file are refused, as by
   `gy_checkpoint_write`. */
GY_API gy_status gy_checkpoint_write_numbered(const gy_checkpoint *checkpoint, const char *base,
                                              int64_t keep, int64_t *id);

/* Writes a checkpoint with `for_inference`, as `gy_checkpoint_write` does. */
GY_API gy_status gy_save_weights(gy_context *context, const char *path);

/* Restores with `for_inference` from such a file, from a training checkpoint, or from a
   controller's folder: its best variables, or its newest checkpoint if there are none or training
   has gone on without a best metric. Variables that do not exist yet are made, except in a model
   that has run already. */
GY_API gy_status gy_load_weights(gy_context *context, const char *path);

/* What these three return is read-only, and lasts as long as the checkpoint. */

/* The contents of the file. */
GY_API const void *gy_checkpoint_bytes(const gy_checkpoint *checkpoint, int64_t *size);

/* The tensors in order of name. Those whose type or rank Gyre lacks are left out. */
GY_API const gy_field *gy_checkpoint_tensors(const gy_checkpoint *checkpoint, int64_t *count);

/* The text of a note, or NULL if there is no such key. */
GY_API const char *gy_checkpoint_note(const gy_checkpoint *checkpoint, const char *key);

#endif
