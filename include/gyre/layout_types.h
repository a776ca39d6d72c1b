/* How an exported program's state lies in memory. Gyre and every export declare these alike. */
#ifndef GYRE_LAYOUT_TYPES_H
#define GYRE_LAYOUT_TYPES_H

#include <stddef.h>
#include <stdint.h>

typedef enum gy_member_role {
    GY_MEMBER_WEIGHT = 0,    /* any variable that is none of the following */
    GY_MEMBER_OPTIMIZER = 1, /* an optimizer's slot, or a count of steps */
    GY_MEMBER_RATE = 2,      /* an optimizer's base learning rate */
    GY_MEMBER_STREAM = 3,    /* an RNN's kept state */
    GY_MEMBER_RANDOM = 4,    /* the position in the random stream */
} gy_member_role;

typedef struct gy_member {
    const char *name; /* as in a checkpoint that is written at the time of export */
    uint8_t role;     /* a gy_member_role */
    uint8_t dtype;    /* from 0 on: f32, f64, i32, i64, u8 and bool */
    uint8_t rank;
    const int64_t *dims;
    size_t offset, size; /* in bytes */
    const char *alias;   /* for something made without a name: what a file may call it instead */
    double first_rate;   /* for a rate: the one that its optimizer was made with */
} gy_member;

typedef struct gy_layout {
    uint64_t id; /* the same for all exports whose members have the same names, types and shapes */
    uint64_t seed; /* of the export's draws */
    size_t count;
    const gy_member *members; /* in order of name */
} gy_layout;

#endif
