/* gyre-bench: trains one workload by the method of `report` in peers/workloads.py, and prints its
   times and losses as a line of JSON. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "workload.h"

static const char usage[] =
    "usage: gyre-bench [OPTION...] WORKLOAD\n"
    "\n"
    "WORKLOAD is tiny, mlp, lstm, cell, online, tagger, ode or filter.\n"
    "\n"
    "  --compiled-loop   run many steps in one compiled loop (the default)\n"
    "  --host-loop       compile one step, and call it from the host\n"
    "  --eager           compile nothing\n"
    "  --native          fail unless the programs run as machine code\n"
    "  --replicas N      share each batch among N replicas: threads, or ranks under mpirun\n"
    "  --threads N       use N threads, however many cores there are\n"
    "  --untimed         stop after step 20, and print only the losses\n"
    "  --profile         also print where the time went, on standard error\n"
    "  --gradient-norms  print only the norm of each weight's gradient at step 1\n"
    "\n"
    "GYRE_DATA names the folder with tinyshakespeare.txt (lstm, cell), ewt-dev.conllu.gz (tagger)\n"
    "and ETTh1.csv (filter). mlp reads Debian's dataset-fashion-mnist, or GYRE_FASHION_MNIST.";

static const workload *const workloads[] = {
    &tiny_workload,   &mlp_workload,    &lstm_workload, &cell_workload,
    &online_workload, &tagger_workload, &ode_workload,  &filter_workload,
};

typedef struct mode {
    const char *flag;
    gy_switch use_function, use_while_loop;
} mode;

static const mode modes[] = {
    {"--compiled-loop", GY_ON, GY_ON},
    {"--host-loop", GY_ON, GY_OFF},
    {"--eager", GY_OFF, GY_OFF},
};

typedef struct job {
    const workload *workload;
    const mode *mode;
    bool untimed, gradient_norms, profile, native;
    int64_t replicas, threads;
    bool prints; /* of the replicas, only the first does */
    gy_context *context;
    gy_optimizer *optimizer;
    gy_trainer *trainer;
} job;

static void parse_argument(job *j, const char *argument) {
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argument, modes[i].flag) != 0) continue;
        j->mode = &modes[i];
        return;
    }
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++) {
        if (j->workload || strcmp(argument, workloads[i]->name) != 0) continue;
        j->workload = workloads[i];
        return;
    }
    if (strcmp(argument, "--untimed") == 0)
        j->untimed = true;
    else if (strcmp(argument, "--native") == 0)
        j->native = true;
    else if (strcmp(argument, "--profile") == 0)
        j->profile = true;
    else if (strcmp(argument, "--gradient-norms") == 0)
        j->gradient_norms = true;
    else
        die("unexpected argument \"%s\"\n\n%s", argument, usage);
}

/* JSON has no NaN or infinity. */
static void print_number(const char *key, double value) {
    if (isfinite(value))
        printf(", \"%s\": %.7g", key, value);
    else
        printf(", \"%s\": null", key);
}

static gy_value training_step(gy_trace *t, gy_value batch, void *user) {
    const job *j = user;
    gy_value loss = j->workload->loss(t, batch);
    gy_minimize(j->optimizer, loss);
    return loss;
}

static gy_value norms_step(gy_trace *t, gy_value batch, void *user) {
    const job *j = user;
    gy_value loss = j->workload->loss(t, batch);
    gy_value gradients = gy_grad(loss, gy_trainable(t), NULL);
    int64_t count = gy_length(gradients);
    gy_value *norms = allocate(count, sizeof *norms);
    for (int64_t i = 0; i < count; i++) norms[i] = gy_global_norm(gy_at(gradients, i));
    gy_value result = gy_unflatten(gradients, gy_tuple(t, norms, count));
    free(norms);
    return result;
}

/* Returns the last step's loss. */
static double train(const job *j, int64_t steps) {
    require(j->context, gy_trainer_train(j->trainer, steps));
    int64_t count;
    const gy_field *output = gy_trainer_outputs(j->trainer, &count);
    return gy_field_number(output, count, "loss");
}

static void report_norms(const job *j) {
    require(j->context, gy_trainer_train(j->trainer, 1));
    if (!j->prints) return;
    int64_t count;
    const gy_field *norms = gy_trainer_outputs(j->trainer, &count);
    printf("{\"workload\": \"%s\"", j->workload->name);
    for (int64_t i = 0; i < count; i++)
        print_number(norms[i].path, gy_field_number(norms, count, norms[i].path));
    puts("}");
}

/* The median of five rounds, after one to warm up. */
static double time_step(const job *j) {
    enum { ROUNDS = 6 };
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double start = seconds();
        train(j, j->workload->round_steps);
        times[round] = (seconds() - start) / (double)j->workload->round_steps;
    }
    return median(times + 1, ROUNDS - 1);
}

static int64_t peak_resident_bytes(void) {
    struct rusage used;
    return getrusage(RUSAGE_SELF, &used) == 0 ? used.ru_maxrss * INT64_C(1024) : 0;
}

static void report_training(const job *j) {
    double start = seconds();
    double loss_1 = train(j, 1);
    double first_step = seconds() - start;
    double loss_3 = train(j, 2);
    double loss_20 = train(j, 17);
    double step = j->untimed ? 0 : time_step(j);
    if (!j->prints) return;

    printf("{\"workload\": \"%s\", \"mode\": \"%s\", \"cores\": %" PRId64 ", \"isa\": \"%s\"",
           j->workload->name, j->mode->flag + strlen("--"), gy_context_threads(j->context),
           gy_context_instruction_set(j->context));
    if (j->replicas) printf(", \"replicas\": %" PRId64, j->replicas);
    if (!j->untimed)
        printf(", \"us_per_step\": %.3f, \"first_step_s\": %.5f, \"peak_bytes\": %" PRId64,
               step * 1e6, first_step, peak_resident_bytes());
    print_number("loss_1", loss_1);
    print_number("loss_3", loss_3);
    print_number("loss_20", loss_20);
    puts("}");
}

static void report_profile(gy_context *context) {
    int64_t size = gy_context_print_profile(context, NULL, 0) + 1;
    char *text = allocate(size, 1);
    gy_context_print_profile(context, text, size);
    (void)fputs(text, stderr);
    free(text);
}

static gy_status run_job(gy_context *context, void *given) {
    job j = *(const job *)given;
    j.context = context;
    j.prints = !j.replicas || gy_context_replica(context)->index == 0;
    gy_iterator *batches = j.workload->load(context);
    require(context, gy_optimizer_new(context, "optimizer", j.workload->method, j.workload->rate,
                                      NULL, &j.optimizer));
    gy_trainer_options options = {sizeof options, .use_function = j.mode->use_function,
                                  .use_while_loop = j.mode->use_while_loop};
    gy_fn step = j.gradient_norms ? norms_step : training_step;
    require(context, gy_trainer_new(context, batches, step, &j, &options, &j.trainer));

    if (j.gradient_norms)
        report_norms(&j);
    else
        report_training(&j);

    if (j.prints) report_profile(context);
    gy_trainer_free(j.trainer);
    gy_optimizer_free(j.optimizer);
    gy_iterator_free(batches);
    return GY_OK;
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--help") == 0) return puts(usage) == EOF;
    job j = {.mode = &modes[0]};
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "--replicas") == 0 && i + 1 < argc)
            j.replicas = parse_count(argv[++i]);
        else if (strcmp(argv[i], "--threads") == 0 && i + 1 < argc)
            j.threads = parse_count(argv[++i]);
        else
            parse_argument(&j, argv[i]);
    if (!j.workload) die("%s", usage);

    gy_context *context = open_context(GY_OPTIONS(gy_context_options, .threads = j.threads,
                                                  .profile = j.profile, .native = j.native));
    const gy_replica_config *config = GY_OPTIONS(gy_replica_config, .num_shards = j.replicas);
    require(context,
            j.replicas ? gy_replicate(context, run_job, &j, config) : run_job(context, &j));
    gy_context_free(context);
    return 0;
}
