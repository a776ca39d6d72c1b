/* Moves the state of an exported program to and from a checkpoint. For an export called NAME,
   `layout` is &NAME_layout and `state` points to a NAME_state. The context only lends its allocator
   and takes the message of a failure; its variables play no part.

   Members are matched by name, here and in an export's own NAME_take. That copies the weights and
   the optimizer's state, and leaves the rest as it is. A state's raw bytes are in the machine's own
   byte order. */
#ifndef GYRE_LAYOUT_H
#define GYRE_LAYOUT_H

#include "gyre/context.h"
#include "gyre/layout_types.h"

/* Writes a checkpoint that `gy_checkpoint_restore` and `gy_load_weights` can read. */
GY_API gy_status gy_exported_state_save(gy_context *context, const gy_layout *layout,
                                        const void *state, const char *path);

/* Fills the state from a checkpoint, a weights file or a controller's folder. A failure changes
   nothing.

   The file must have every weight, with its type and shape. If it has an optimizer's state, that
   must fit too, and the learning rate goes with it; a file without one leaves both as they are.
   The RNNs' kept states are taken only if all of them fit. The position in the random
   stream is taken too, but an export's seed is fixed, so it repeats the draws of another run only
   if that had the same seed. */
GY_API gy_status gy_exported_state_load(gy_context *context, const gy_layout *layout, void *state,
                                        const char *path);

#endif
