#include "train/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"
#include "data/tensor.h"
#include "io/utf8.h"
#include "train/pace.h"

enum { BAR_WIDTH = 16, LINE_SIZE = 1024 };

/* The least time between two showings of progress. */
#define BAR_SECONDS 0.1
#define LINE_SECONDS 2.0

/* Names and paths are the user's, and must not act as commands to a terminal. */
static const char *printable(char *line) {
    for (size_t at = 0, size = strlen(line), length; at < size; at += length ? length : 1) {
        const uint8_t *c = (const uint8_t *)line + at;
        length = utf8_next(line + at, size - at);
        if (length == 0 || c[0] < 0x20 || c[0] == 0x7f || (c[0] == 0xc2 && c[1] < 0xa0))
            memset(line + at, '?', length ? length : 1);
    }
    return line;
}

static text line_into(const reporter *r, char *buffer) {
    text line = text_into(buffer, LINE_SIZE);
    if (r->job) text_add(&line, "[%s] ", r->job);
    return line;
}

static void append_output(text *line, const gy_field *output, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (gy_shape_count(output[i].tensor.shape) != 1) continue;
        double value = tensor_element(&output[i].tensor, 0);
        bool whole = value == floor(value) && fabs(value) < 1e15;
        text_add(line, " | %s %.*g", output[i].path, whole ? 15 : 4, value);
    }
}

static void append_duration(text *line, double seconds) {
    int64_t s = (int64_t)fmin(seconds + 0.5, 1e9);
    if (s >= 3600) text_add(line, "%" PRId64 ":", s / 3600);
    text_add(line, "%0*d:%02d", s >= 3600 ? 2 : 1, (int)(s / 60 % 60), (int)(s % 60));
}

static void append_speed(text *line, double steps_per_second) {
    text_add(line, " | %.*f steps/s", steps_per_second < 100 ? 2 : 0, steps_per_second);
}

/* A line that wraps could not be drawn over, and half a number would mislead. */
static void clip_to_terminal(char *line) {
    size_t room = 79;
#ifdef TIOCGWINSZ
    struct winsize window = {0};
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col) room = window.ws_col - 1U;
#endif
    if (strlen(line) <= room) return;
    line[room] = '\0';
    char *cut = strrchr(line, '|');
    line[cut && cut > line ? cut - line - 1 : (ptrdiff_t)room] = '\0';
}

static void show_progress(reporter *r, int64_t step, double steps_per_second, bool ends,
                          const gy_field *output, int64_t count) {
    bool terminal = isatty(STDERR_FILENO);
    double now = pace_now();
    if (!ends && now - r->shown < (terminal ? BAR_SECONDS : LINE_SECONDS)) return;
    r->shown = now;

    char buffer[LINE_SIZE];
    text line = line_into(r, buffer);
    bool has_goal = r->last_step >= step && r->last_step > 0 && step > r->first_step;
    if (r->epoch) text_add(&line, "epoch %" PRId64, r->epoch);
    if (r->epochs) text_add(&line, "/%" PRId64, r->epochs);
    if (r->epoch) text_add(&line, " ");
    if (has_goal && terminal) {
        int filled = (int)(BAR_WIDTH * ((double)step / (double)r->last_step));
        for (int i = -1; i <= BAR_WIDTH; i++)
            text_add(&line, "%s", i < 0 ? "[" : i == BAR_WIDTH ? "] " : i < filled ? "=" : " ");
    }
    text_add(&line, "step %" PRId64, step);
    if (has_goal) {
        text_add(&line, "/%" PRId64 " | ", r->last_step);
        append_duration(&line, (now - r->started) * (double)(r->last_step - step) /
                                   (double)(step - r->first_step));
        text_add(&line, " left");
    }
    append_output(&line, output, count);
    append_speed(&line, steps_per_second);

    printable(buffer);
    if (terminal) clip_to_terminal(buffer);
    (void)fprintf(stderr, "%s%s%s", terminal ? "\r" : "", buffer, terminal ? "\033[K" : "\n");
    r->bar_is_open = terminal;
}

void report_start(reporter *r, int64_t step, int64_t last_step) {
    r->first_step = step;
    r->last_step = last_step == INT64_MAX ? 0 : last_step;
    r->epoch = r->epochs = 0;
    r->started = r->shown = pace_now();
}

void report_end(reporter *r) {
    if (r->bar_is_open) (void)fputc('\n', stderr);
    r->bar_is_open = false;
}

void report_loop(reporter *r, int64_t step, double steps_per_second, bool ends,
                 const gy_field *output, int64_t count) {
    if (r->progress) show_progress(r, step, steps_per_second, ends, output, count);
    if (!r->log) return;
    char buffer[LINE_SIZE];
    text line = line_into(r, buffer);
    text_add(&line, "train | step %" PRId64, step);
    append_output(&line, output, count);
    append_speed(&line, steps_per_second);
    r->log(r->user, GY_LOG_INFO, printable(buffer));
}

void report_evaluation(reporter *r, int64_t step, double seconds, const gy_field *output,
                       int64_t count) {
    char buffer[LINE_SIZE];
    text numbers = text_into(buffer, sizeof buffer);
    append_output(&numbers, output, count);
    report_line(r, GY_LOG_INFO, "eval | step %" PRId64 "%s | %.2f s", step, buffer, seconds);
}

void report_line(reporter *r, gy_log_level level, const char *format, ...) {
    char buffer[LINE_SIZE];
    va_list args;
    va_start(args, format);
    size_t used = (size_t)line_into(r, buffer).length;
    (void)vsnprintf(buffer + used, sizeof buffer - used, format, args);
    va_end(args);
    printable(buffer);
    if (r->progress) {
        report_end(r);
        (void)fprintf(stderr, "%s%s\n", level == GY_LOG_WARNING ? "warning: " : "", buffer);
    }
    if (r->log) r->log(r->user, level, buffer);
}
