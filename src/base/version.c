/* Reports the version that the library was built as. */
#include "gyre/base.h"

#define QUOTED(number) #number
#define VERSION(major, minor, patch) QUOTED(major) "." QUOTED(minor) "." QUOTED(patch)

const char *gy_version(void) {
    return VERSION(GY_VERSION_MAJOR, GY_VERSION_MINOR, GY_VERSION_PATCH);
}
