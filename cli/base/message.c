/* Records and prints messages. They may quote the user's data, so each is made safe for a terminal
   first. */
#include "base/message.h"

#include <stdio.h>
#include <string.h>

#include "base/unicode.h"

messages said;

__attribute__((format(printf, 2, 0))) static char *compose(const char *prefix, const char *form,
                                                           va_list arguments) {
    buffer b = {0};
    append(&b, prefix, (int64_t)strlen(prefix));
    append_list(&b, form, arguments);
    return printable(b.at);
}

void record_failure(int status, const char *form, ...) {
    if (said.failure) return;
    va_list arguments;
    va_start(arguments, form);
    said.failure = compose("", form, arguments);
    said.status = status;
    va_end(arguments);
}

static void remark(char *line, bool shown) {
    PUSH(said.remarks, line);
    if (shown && !said.silent) (void)fprintf(stderr, "%s\n", line);
}

void note(const char *form, ...) {
    va_list arguments;
    va_start(arguments, form);
    remark(compose("", form, arguments), !said.quiet);
    va_end(arguments);
}

void warn(const char *form, ...) {
    va_list arguments;
    va_start(arguments, form);
    remark(compose("warning: ", form, arguments), true);
    va_end(arguments);
}

messages hush(void) {
    messages before = said;
    said = (messages){.silent = true};
    return before;
}

void unhush(messages before) { said = before; }

char *counted(int64_t count, const char *noun) {
    const char *ending = noun[strlen(noun) - 1] == 's' ? "es" : "s";
    return format("%" PRId64 " %s%s", count, noun, count == 1 ? "" : ending);
}

const char *suggestion(const char *prefix, const char *name, const char *const *candidates,
                       int64_t count) {
    const char *closest = closest_name(name, candidates, count);
    return closest ? format("; did you mean %s?", quoted(format("%s%s", prefix, closest))) : "";
}
