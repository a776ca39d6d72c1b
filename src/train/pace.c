/* The length of a loop: its notation, and the estimator behind a duration. */
#include "train/pace.h"

#include <math.h>
#include <time.h>

#include "base/context.h"
#include "gyre/controller.h"

gy_status gy_iterations_parse(gy_context *context, const char *text, gy_iterations *out) {
    if (!text || !out) return context_fail(context, GY_INVALID, "iterations per loop: NULL");
    int64_t value = 0;
    const char *end = text;
    for (; *end >= '0' && *end <= '9'; end++) value = size_add(size_mul(value, 10), *end - '0');
    int64_t seconds = *end == 's' ? 1 : *end == 'm' ? 60 : *end == 'h' ? 3600 : 0;
    if (seconds) {
        value = size_mul(value, seconds);
        end++;
    }
    if (*text < '1' || *text > '9' || *end)
        return context_fail(context, GY_INVALID,
                            "iterations per loop: \"%.64s\" is neither a count such as 100 nor a "
                            "duration such as 30s, 5m or 1h",
                            text);
    if (value == INT64_MAX)
        return context_fail(context, GY_INVALID, "iterations per loop: \"%.64s\" is too large",
                            text);
    *out = (gy_iterations){value, seconds ? GY_SECONDS : GY_STEPS};
    return GY_OK;
}

void pace_note(pace *p, double seconds, int64_t steps) {
    if (!(seconds > 0) || steps <= 0) return;
    int64_t slot = p->samples++ % PACE_SAMPLES;
    p->seconds[slot] = seconds;
    p->seconds_per_step[slot] = seconds / (double)steps;
}

static double mean(const double *x, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += x[i];
    return sum / (double)count;
}

static double deviation(const double *x, int64_t count) {
    double centre = mean(x, count), sum = 0;
    for (int64_t i = 0; i < count; i++) sum += (x[i] - centre) * (x[i] - centre);
    return sqrt(sum / (double)count);
}

static bool within(double seconds, double budget, double percent) {
    return fabs(seconds - budget) * 100 <= budget * percent;
}

int64_t pace_steps(pace *p, double budget) {
    if (p->samples == 0) return 1;
    int64_t count = size_min(p->samples, PACE_SAMPLES);
    bool stable = p->samples > PACE_SAMPLES && deviation(p->seconds_per_step, count) < 0.03;
    bool close = within(p->seconds[(p->samples - 1) % PACE_SAMPLES], budget, 10) ||
                 within(mean(p->seconds, count), budget, 5);
    if (!stable || !close) p->estimate = budget / mean(p->seconds_per_step, count);
    return (int64_t)floor(fmin(fmax(p->estimate, 1), 0x1p62) + 0.5);
}

double pace_now(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* In naps, so that a cancel from another thread is seen. */
bool pace_sleep_until(double time, const atomic_bool *cancel, error *e) {
    while (call_goes_on(cancel, e)) {
        double left = time - pace_now();
        if (left <= 0) return true;
        (void)nanosleep(&(struct timespec){0, (long)(fmin(left, 0.02) * 1e9)}, NULL);
    }
    return false;
}
