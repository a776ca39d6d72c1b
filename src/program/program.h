/* A program's insides: a plan, and the code that a back end has made of it. */
#ifndef GYRE_PROGRAM_PROGRAM_H
#define GYRE_PROGRAM_PROGRAM_H

#include "backend/backend.h"
#include "gyre/program.h"
#include "trace/keeper.h"
#include "trace/settings.h"

struct gy_program {
    atomic_int references;
    gy_context *context;
    keeper *keeper;
    feed_vec feeds;
    assumption_vec assumptions;
    unsigned passes;
    ir_graph *graph;  /* is the same on any machine, and serves for exporting and comparing */
    ir_graph *fitted; /* to the back end */
    plan plan;
    const backend *backend;
    void *code;
    atomic_bool states_are_taken; /* by a run that keeps them in the variables */
};

#endif
