/* Marks source that is also pasted, as it stands, into the C that programs are emitted as:

       #if EXPORTABLE
       ...
       #endif

   So a kernel is written once for the library and for exported code. Such a section holds no other
   #if, uses only what src/backend/c/runtime declares and earlier sections define, and shares one
   name space with all the others. A GPU's kernel is compiled as C++, so a section also casts each
   `void *`, and writes a compound literal as `LITERAL(type){...}`. cmake/runtime.cmake lists the
   files. */
#ifndef GYRE_BASE_EXPORTABLE_H
#define GYRE_BASE_EXPORTABLE_H

#define EXPORTABLE 1
#define LITERAL(type) (type)

#endif
