/* Source that exported code begins with. cmake/runtime.cmake makes these from the files in runtime/
   and from what is EXPORTABLE elsewhere. Each may use those above it. */
#ifndef GYRE_C_RUNTIME_H
#define GYRE_C_RUNTIME_H

extern const char runtime_scalars[], runtime_exponentials[], runtime_vectors[];
extern const char runtime_products[]; /* for the element type REAL, with names made by TYPED */
extern const char runtime_kernels[], runtime_linalg[], runtime_lists[];

/* The types of gyre/layout_types.h, for the header; and what the code does with them. */
extern const char runtime_layout[], runtime_taking[];

/* For kernels: what comes before all of the above, what follows the scalars, what follows the
   reference kernels, and the work of one element type. */
extern const char runtime_machine[], runtime_teams[], runtime_shared_calls[];
extern const char runtime_lanes[], runtime_algebra[];

#endif
