/* How the state of an exported program lies in memory. Gyre and every export declare these alike.
 */
#ifndef GYRE_LAYOUT_TYPES_H
#define GYRE_LAYOUT_TYPES_H

#include <stddef.h>
#include <stdint.h>

typedef enum gy_member_role {
    GY_MEMBER_SHARED = 0,  /* a weight, or an optimizer's state */
    GY_MEMBER_STREAM = 1,  /* an RNN's kept state, or the random counter */
    GY_MEMBER_SETTING = 2, /* a learning rate, which no checkpoint holds */
} gy_member_role;

typedef struct gy_member {
    const char *name; /* of the variable */
    uint8_t role;     /* a gy_member_role */
    uint8_t dtype;    /* from 0 on: f32, f64, i32, i64, u8 and bool */
    uint8_t rank;
    const int64_t *dims;
    size_t offset, size; /* in bytes */
} gy_member;

typedef struct gy_layout {
    uint64_t id; /* the same for all exports whose members have the same names, types and shapes */
    uint64_t seed; /* of the export's draws */
    size_t count;
    const gy_member *members; /* in order of name */
} gy_layout;

#endif
