/* Axis classes: which axes of a loop's values are one and the same axis.

   Two axes are in a class if an op keeps or regroups one as the other, or a port hands one on as
   the other. Equal sizes never join axes. A value from outside the loop is in no class, since each
   of its uses may read it in a different way. */
#ifndef GYRE_BATCH_AXES_H
#define GYRE_BATCH_AXES_H

#include "ir/control.h"

typedef struct axis_classes {
    const ir_control *loop;
    arena *scratch;
    map by_value; /* a value's members, one for each axis */
    VEC(const ir_value *) values;
} axis_classes;

typedef struct axis_class axis_class;

/* The ports that say that they have rows count as one class. False if memory ran out. */
bool axes_find(axis_classes *c, const ir_control *loop, arena *scratch);

/* NULL for a value from outside, and for a scalar. */
const axis_class *axis_class_of(const axis_classes *c, const ir_value *x, int axis);

/* That of the ports which have rows; NULL if none does. */
const axis_class *axes_rows(const axis_classes *c);

/* The axis of x that is in the class, or -1. */
int axis_in_class(const axis_classes *c, const ir_value *x, const axis_class *wanted);

/* Whether, all through the loop, entry i of these axes depends on no other entry. False for NULL.
 */
bool axis_class_is_independent(const axis_class *wanted);

#endif
