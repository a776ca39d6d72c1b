/* All that the command says on standard error goes through here. A function that fails records why
   and returns false, and only `main` prints that. */
#ifndef CLI_MESSAGE_H
#define CLI_MESSAGE_H

#include <inttypes.h>

#include "base/allocation.h"

enum { EXIT_FAILED = 1, EXIT_MISUSE = 2 };

typedef struct messages {
    bool quiet;           /* print no notes */
    bool silent;          /* print no warnings either, since another process of the job does */
    int status;           /* for `exit` */
    char *failure;        /* the first */
    LIST(char *) remarks; /* the notes and warnings so far */
} messages;

extern messages said;

PRINTS(2) void record_failure(int status, const char *form, ...);

/* Macros, so that the analysers see that they are false. */
#define fail(...) (record_failure(EXIT_FAILED, __VA_ARGS__), false)
#define misuse(...) (record_failure(EXIT_MISUSE, __VA_ARGS__), false)

/* A note tells how something was understood. A warning tells of data that was left out, filled in
   or guessed at, and is always printed. */
PRINTS(1) void note(const char *form, ...);
PRINTS(1) void warn(const char *form, ...);

/* Nothing that is said between these two is printed or kept, and no failure either. They are for
   trying whether something can be read. */
messages hush(void);
void unhush(messages before);

/* A count with its noun, such as "1 row" or "2 rows". */
char *counted(int64_t count, const char *noun);

/* The end of a message about an unknown name: "; did you mean X?" if a candidate is close to it,
   and otherwise "". */
const char *suggestion(const char *prefix, const char *name, const char *const *candidates,
                       int64_t count);

#endif
