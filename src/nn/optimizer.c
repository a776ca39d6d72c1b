/* Checks an optimizer's settings, makes and frees it, and traces its learning rate. The update
   rules are in update.c. */
#include "nn/optimizer.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/context.h"
#include "base/map.h"
#include "gyre/ops.h"
#include "nn/arguments.h"
#include "nn/parts.h"
#include "trace/steps.h"
#include "variables/variable.h"

static bool check_range(const char *name, double value, double end, error *e) {
    return (value >= 0 && value < end) ||
           error_set(e, GY_INVALID, "%s must lie in [0, %g), not %g", name, end, value);
}

static bool check_ranges(double rate, const gy_optimizer_options *o, error *e) {
    const struct {
        const char *name;
        double value, end;
    } settings[] = {
        {"the rate", rate, INFINITY},
        {"momentum", o->momentum, 1},
        {"beta1", o->beta1 ? *o->beta1 : 0, 1},
        {"beta2", o->beta2 ? *o->beta2 : 0, 1},
        {"epsilon", o->epsilon, INFINITY},
        {"initial_accumulator", o->initial_accumulator, INFINITY},
        {"weight_decay", o->weight_decay, INFINITY},
        {"clip_value", o->clip_value, INFINITY},
        {"clip_norm", o->clip_norm, INFINITY},
        {"warmup_steps", (double)o->warmup_steps, INFINITY},
        {"decay_steps", (double)o->decay_steps, INFINITY},
        {"decay_to", o->decay_to, INFINITY},
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        if (!check_range(settings[i].name, settings[i].value, settings[i].end, e)) return false;
    return true;
}

/* A setting that would be ignored is more likely a mistake than a wish. */
static bool check_uses(gy_method method, const gy_optimizer_options *o, error *e) {
    bool adam = method == GY_ADAM || method == GY_LAZY_ADAM, decays = o->decay != GY_DECAY_NONE;
    bool by_powers = o->decay == GY_DECAY_EXPONENTIAL || o->decay == GY_DECAY_STAIRCASE;
    const struct {
        bool broken;
        const char *rule;
    } rules[] = {
        {(unsigned)method > GY_ADAGRAD, "the method is unknown"},
        {(unsigned)o->decay > GY_DECAY_STAIRCASE, "the kind of decay is unknown"},
        {(unsigned)o->formulas > GY_FORMULAS_KERAS, "the formulas are unknown"},
        {o->momentum > 0 && method != GY_SGD && method != GY_RMSPROP,
         "only SGD and RMSProp have a momentum"},
        {(uint64_t)o->skip_nonfinite > 1, "skip_nonfinite is neither true nor false"},
        {o->nesterov && o->momentum == 0, "nesterov needs a momentum"},
        {o->beta1 && !adam, "only Adam has a beta1"},
        {o->beta2 && !adam && method != GY_RMSPROP, "only Adam and RMSProp have a beta2"},
        {o->epsilon > 0 && method == GY_SGD, "SGD has no epsilon"},
        {o->initial_accumulator > 0 && method != GY_ADAGRAD,
         "only Adagrad has an initial_accumulator"},
        {decays && o->decay_steps == 0, "a decay needs decay_steps"},
        {!decays && (o->decay_steps > 0 || o->decay_to > 0),
         "decay_steps and decay_to need a kind of decay"},
        {by_powers && o->decay_to == 0, "an exponential decay needs a positive decay_to"},
    };
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        if (rules[i].broken) return error_set(e, GY_INVALID, "%s", rules[i].rule);
    return true;
}

static gy_var *declare_step(gy_context *context, const char *name, gy_var *first, error *e) {
    const gy_var_options frozen = {sizeof(gy_var_options), .frozen = true};
    return variable_declare(
        context, (declaration){name, {GY_I64}, &frozen, true, ROLE_STATE, .optimizer = first}, e);
}

static gy_optimizer *make(gy_context *context, const char *name, gy_method method, double rate,
                          const gy_optimizer_options *o, error *e) {
    if (!name || !*name) {
        error_set(e, GY_INVALID, "a name is needed for the variables");
        return NULL;
    }
    if (!check_ranges(rate, o, e) || !check_uses(method, o, e)) return NULL;

    size_t length = strlen(name), room = length + sizeof "/learning_rate";
    gy_optimizer *optimizer = memory_zeroed(&context->allocator, sizeof *optimizer + room, e);
    if (!optimizer) return NULL;
    (void)snprintf(optimizer->name, room, "%s/step", name);
    optimizer->step = gy_var_retain(declare_step(context, optimizer->name, NULL, e));
    (void)snprintf(optimizer->name, room, "%s/learning_rate", name);
    optimizer->rate = optimizer->step ? dial_new(context, optimizer->name, rate, e) : NULL;
    if (!optimizer->rate) {
        gy_var_free(optimizer->step);
        memory_free(&context->allocator, optimizer);
        return NULL;
    }
    optimizer->name[length] = '\0';
    optimizer->context = context_retain(context);
    optimizer->method = method;
    optimizer->beta1 = o->beta1 ? *o->beta1 : 0.9;
    optimizer->beta2 = o->beta2 ? *o->beta2 : method == GY_RMSPROP ? 0.9 : 0.999;
    optimizer->epsilon = o->epsilon > 0 ? o->epsilon : 1e-8;
    optimizer->options = *o;
    optimizer->options.beta1 = optimizer->options.beta2 = NULL;
    return optimizer;
}

gy_status gy_optimizer_new(gy_context *context, const char *name, gy_method method, double rate,
                           const gy_optimizer_options *options, gy_optimizer **out) {
    error e = {0};
    gy_optimizer_options o;
    if (out) *out = NULL;
    if (options_read(&o, sizeof o, options, &e)) {
        if (!context || !context->usable || !out)
            error_set(&e, GY_INVALID, "a working context and a place for the result are needed");
        else if ((*out = make(context, name, method, rate, &o, &e)) != NULL)
            return GY_OK;
    }
    if (o.release) o.release(o.user);
    error_prepend(&e, "optimizer_new");
    return context ? context_report(context, &e) : e.status;
}

void gy_optimizer_free(gy_optimizer *optimizer) {
    if (!optimizer) return;
    gy_context *context = optimizer->context;
    if (optimizer->options.release) optimizer->options.release(optimizer->options.user);
    dial_release(optimizer->rate);
    gy_var_free(optimizer->step);
    memory_free(&context->allocator, optimizer);
    gy_context_free(context);
}

void gy_optimizer_make_temporary(gy_optimizer *optimizer) {
    if (optimizer) gy_var_make_temporary(optimizer->step);
}

gy_var *optimizer_step(gy_trace *t, const gy_optimizer *optimizer) {
    error e;
    error_clear(&e);
    trace_keep_variable(t, optimizer->step);
    gy_var *step = declare_step(optimizer->context, optimizer->step->name, optimizer->step, &e);
    if (!step) trace_raise(t, &e);
    return step;
}

gy_status gy_optimizer_set_learning_rate(gy_optimizer *optimizer, double rate) {
    if (!optimizer) return GY_INVALID;
    error e;
    error_clear(&e);
    if (!check_range("the learning rate", rate, INFINITY, &e))
        return context_report(optimizer->context, &e);
    dial_set(optimizer->rate, rate);
    optimizer->rate->turned = true;
    return GY_OK;
}

double gy_optimizer_learning_rate(const gy_optimizer *optimizer) {
    return optimizer ? dial_value(optimizer->rate) : 0;
}

uint64_t optimizer_hash(const gy_optimizer *optimizer) {
    const gy_optimizer_options *o = &optimizer->options;
    const double numbers[] = {optimizer->beta1, optimizer->beta2,       optimizer->epsilon,
                              o->momentum,      o->initial_accumulator, o->weight_decay,
                              o->clip_value,    o->clip_norm,           o->decay_to};
    const int64_t choices[] = {optimizer->method, o->nesterov,      o->decay_matrices_only,
                               o->warmup_steps,   o->decay,         o->decay_steps,
                               o->formulas,       o->skip_nonfinite};
    uint64_t hash = hash_bytes(0, optimizer->name, strlen(optimizer->name));
    return hash_bytes(hash_bytes(hash, numbers, sizeof numbers), choices, sizeof choices);
}

bool optimizer_check(gy_trace *t, const char *op, const gy_optimizer *optimizer) {
    if (!optimizer)
        nn_fail(t, op, "the optimizer is NULL");
    else if (optimizer->context != gy_trace_context(t))
        nn_fail(t, op, "the optimizer belongs to another context");
    return optimizer && gy_trace_status(t) == GY_OK;
}

static gy_value decay_factor(gy_trace *t, const gy_optimizer_options *o, gy_value step) {
    const double pi = 3.14159265358979323846;
    gy_value since = gy_relu(gy_sub(step, gy_scalar(t, (double)o->warmup_steps)));
    gy_value progress = gy_div(since, gy_scalar(t, (double)o->decay_steps));
    gy_value end = gy_scalar(t, o->decay_to), one = gy_scalar(t, 1);
    if (o->decay == GY_DECAY_EXPONENTIAL) return gy_pow(end, progress);
    if (o->decay == GY_DECAY_STAIRCASE) return gy_pow(end, gy_floor(progress));

    progress = gy_minimum(progress, one);
    gy_value left = o->decay == GY_DECAY_LINEAR
                        ? gy_sub(one, progress)
                        : nn_times(gy_add(one, gy_cos(nn_times(progress, pi))), 0.5);
    return gy_add(end, nn_times(left, 1 - o->decay_to));
}

gy_value gy_learning_rate(gy_trace *t, const gy_optimizer *optimizer) {
    const char *op = "learning_rate";
    if (!optimizer_check(t, op, optimizer)) return nn_poison(t);
    const gy_optimizer_options *o = &optimizer->options;
    gy_value step = gy_cast(gy_read(t, optimizer_step(t, optimizer)), GY_F64),
             one = gy_scalar(t, 1);
    gy_value rate = trace_read_dial(t, optimizer->rate);
    if (o->warmup_steps > 0) {
        gy_value share = gy_div(gy_add(step, one), gy_scalar(t, (double)o->warmup_steps));
        rate = gy_mul(rate, gy_minimum(share, one));
    }
    if (o->decay != GY_DECAY_NONE) rate = gy_mul(rate, decay_factor(t, o, step));
    if (o->schedule && gy_trace_status(t) == GY_OK) {
        const char *what = "the schedule's result";
        gy_value factor = o->schedule(t, step, o->user);
        if (!nn_check_tensor(t, op, what, factor, NN_ANY, 0)) return nn_poison(t);
        rate = gy_mul(rate, gy_cast(nn_expect_shape(op, what, factor, GY_SCALAR), GY_F64));
    }
    return rate;
}
