#include "backend/c/names.h"

#include <string.h>

#include "backend/c/source.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { LONGEST = 60 };

/* Members are lower-case, which leaves few macros to avoid. */
static const char reserved[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t"
    " char8_t class co_await co_return co_yield compl complex concept const const_cast consteval"
    " constexpr constinit continue decltype default delete do double dynamic_cast else enum errno"
    " explicit export extern false float for friend goto i386 if imaginary inline int int32_t "
    "int64_t linux long"
    " math_errhandling mutable namespace new noexcept noreturn not not_eq nullptr operator or or_eq"
    " private protected public register reinterpret_cast requires restrict return short signed"
    " sizeof static static_assert static_cast stderr stdin stdout struct switch template this"
    " thread_local throw true try typedef typeid typename typeof typeof_unqual uint8_t union unix "
    "unsigned"
    " using virtual void volatile wchar_t while xor xor_eq ";

/* With one letter, a status could be <unistd.h>'s F_OK. With "gy", all would be the runtime's. */
bool is_export_name(const char *name) {
    size_t length = strspn(name, LOWER UPPER "0123456789_");
    bool is_ours = length == 2 && strspn(name, "gG") == 1 && strchr("yY", name[1]);
    return strspn(name, LOWER UPPER) && !name[length] && length > 1 && length <= LONGEST &&
           !is_ours;
}

const char *member_name(arena *a, map *taken, const char *path) {
    char plain[LONGEST + 1] = "";
    size_t length = 0;
    for (; *path && length < LONGEST; path++) {
        const char *upper = strchr(UPPER, *path);
        if (upper || strchr(LOWER "0123456789", *path))
            plain[length++] = upper ? LOWER[upper - UPPER] : *path;
        else if (length && plain[length - 1] != '_')
            plain[length++] = '_';
    }
    const char *stem = !length                ? "value"
                       : strspn(plain, LOWER) ? plain
                                              : spell(a, "item_%s", plain);
    const char *name = spell(a, "%s%s", stem, strstr(reserved, spell(a, " %s ", stem)) ? "_" : "");
    for (int number = 2; *name && map_get(taken, hash_bytes(0, name, strlen(name))); number++)
        name = spell(a, "%s_%d", stem, number);
    map_put(taken, a, hash_bytes(0, name, strlen(name)), a);
    return name;
}
