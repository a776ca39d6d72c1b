/* Moves the state of an exported program to and from a checkpoint. For an export called NAME,
   `layout` is &NAME_layout and `state` points to a NAME_state. The context only lends its allocator
   and takes the message of a failure; its variables play no part.

   Members are matched by name, here and in an export's own NAME_take. That copies only the shared
   members, so it leaves an RNN's kept state and the random counter as they are. Nothing moves a
   learning rate. A state's raw bytes are in the machine's own byte order. */
#ifndef GYRE_LAYOUT_H
#define GYRE_LAYOUT_H

#include "gyre/context.h"
#include "gyre/layout_types.h"

/* Writes a checkpoint, as `gy_checkpoint_write` does, which `gy_load_weights` and the like can
 * read. */
GY_API gy_status gy_exported_state_save(gy_context *context, const gy_layout *layout,
                                        const void *state, const char *path);

/* Fills the state from any checkpoint or weights file. That must have every shared member, with its
   type and shape. A stream's members are taken if they are there. A failure changes nothing. */
GY_API gy_status gy_exported_state_load(gy_context *context, const gy_layout *layout, void *state,
                                        const char *path);

#endif
