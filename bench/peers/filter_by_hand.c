/* The `filter` workload with its gradient derived by hand: the limit for generated code.
   Usage: cc -O2 -march=native filter_by_hand.c -lm && ./a.out ETTh1.csv */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { T = 4096, SERIES = 4, PARAMS = 6, ROUND = 100 };

static double train_step(double *theta, const double *y) {
    static double errors[T], trends[T], variances[T];
    double p[PARAMS], g[PARAMS] = {0};
    for (int k = 0; k < PARAMS; k++) p[k] = 1 / (1 + exp(-theta[k]));
    double level = y[0], trend = 0, variance = 1, total = 0;
    for (int t = 0; t < T; t++) {
        double guess = level + p[2] * trend, e = y[t] - guess;
        errors[t] = e, trends[t] = trend, variances[t] = variance;
        total += log(variance) + e * e / variance;
        level = guess + p[0] * e;
        trend = p[2] * trend + p[1] * e;
        variance = p[3] + p[4] * e * e + p[5] * variance;
    }
    double d_level = 0, d_trend = 0, d_variance = 0;
    for (int t = T - 1; t >= 0; t--) {
        double e = errors[t], inverse = 1 / variances[t];
        double d_e = 2 * e * inverse + p[0] * d_level + p[1] * d_trend + 2 * p[4] * e * d_variance;
        double d_guess = d_level - d_e;
        g[0] += d_level * e, g[1] += d_trend * e, g[2] += (d_guess + d_trend) * trends[t];
        g[3] += d_variance, g[4] += d_variance * e * e, g[5] += d_variance * variances[t];
        d_variance = p[5] * d_variance + inverse - e * e * inverse * inverse;
        d_trend = p[2] * (d_guess + d_trend);
        d_level = d_guess;
    }
    for (int k = 0; k < PARAMS; k++) theta[k] -= 0.1 * g[k] / T * p[k] * (1 - p[k]);
    return total / T;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    static double y[SERIES][T];
    char line[512];
    FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
    for (int i = -1; i < SERIES * T; i++) {
        if (!file || !fgets(line, sizeof line, file) || !strrchr(line, ',')) {
            fputs("usage: filter_by_hand ETTh1.csv\n", stderr);
            return 2;
        }
        if (i >= 0) y[i / T][i % T] = strtod(strrchr(line, ',') + 1, NULL);
    }
    fclose(file);
    double theta[PARAMS] = {0}, losses[20], times[6];
    int step = 0;
    for (; step < 20; step++) losses[step] = train_step(theta, y[step % SERIES]);
    for (int round = 0; round < 6; round++) {
        double start = seconds();
        for (int i = 0; i < ROUND; i++) train_step(theta, y[step++ % SERIES]);
        times[round] = (seconds() - start) / ROUND;
    }
    qsort(times + 1, 5, sizeof *times, ascending);
    printf(
        "{\"workload\": \"filter\", \"peer\": \"c\", \"form\": \"by hand\", \"us_per_step\": %.2f, "
        "\"loss_1\": %.6f, \"loss_3\": %.6f, \"loss_20\": %.6f}\n",
        times[3] * 1e6, losses[0], losses[2], losses[19]);
    return 0;
}
