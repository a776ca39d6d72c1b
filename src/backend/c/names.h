/* C identifiers for the names that users have chosen. */
#ifndef GYRE_C_NAMES_H
#define GYRE_C_NAMES_H

#include "base/map.h"

/* Whether an export's public names can begin with it. */
bool is_export_name(const char *name);

/* A member's name that resembles `path`, is no word of C, C++ or their headers, and is not in
   `taken`, to which it is added. Never NULL. */
const char *member_name(arena *a, map *taken, const char *path);

#endif
