/* Making and freeing a context. Every folder uses contexts (base/context.h), but this file has to
   know all the parts that one owns, the variables among them, so it comes after those. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/context.h"
#include "device/device.h"
#include "gyre/binding.h"
#include "variables/weights.h"

enum { MAX_THREADS = 1024 };

static bool choose_isa(const char *name, cpu_isa *out, error *e) {
    const char *source = name ? "instruction_set" : "GYRE_ISA";
    if (!name) name = getenv("GYRE_ISA");
    bool best = !name || !name[0];
    for (int isa = ISA_COUNT - 1; isa >= 0; isa--) {
        *out = (cpu_isa)isa;
        if (!best && strcmp(name, cpu_isa_name(*out)) != 0) continue;
        if (cpu_supports(*out)) return true;
        if (!best)
            return error_set(e, GY_INVALID, "%s is \"%s\", which this CPU lacks", source, name);
    }
    return error_set(e, GY_INVALID, "%s is \"%s\", not avx512, avx2, neon or portable", source,
                     name);
}

static bool choose_device(gy_context *context, const char *name, error *e) {
    const char *preset = getenv("GYRE_DEVICE");
    if (!name) name = preset && *preset ? preset : "cpu";
    if (strcmp(name, "cpu") != 0) context->device = device_open(name, &context->allocator, e);
    return e->status == GY_OK;
}

static bool configure(gy_context *context, const gy_context_options *options, int64_t memory_room,
                      error *e) {
    if (!choose_device(context, options->device, e)) return false;
    if (options->threads < 0 || options->threads > MAX_THREADS)
        return error_set(e, GY_INVALID, "threads is %" PRId64 ", not between 0 and %d",
                         options->threads, MAX_THREADS);
    if (!choose_isa(options->instruction_set, &context->isa, e)) return false;
    if (options->fixed_seed < GY_DEFAULT || options->fixed_seed > GY_OFF)
        return error_set(e, GY_INVALID, "fixed_seed is no gy_switch");
    context->seed = options->seed;
    context->seed_is_fixed =
        options->fixed_seed ? options->fixed_seed == GY_ON : options->seed != 0;
    context->native = options->native;
    context->keep_denormals = options->keep_denormals;
    context->reference_kernels = options->reference_kernels;

    int threads = options->threads ? (int)options->threads : cpu_count();
    context->pool = pool_new(&context->allocator, threads, e);
    if (!options->allocator) context->spares = spares_new(&context->allocator, memory_room, e);
    if (options->profile) context->profile = profile_new(&context->allocator, e);
    if (e->status != GY_OK) return false;

    context->usable = true;
    context->random_counter =
        variable_declare(context, (declaration){"random/counter", {GY_I64}, .role = ROLE_STATE}, e);
    return context->random_counter != NULL;
}

/* The parts that the context only points to share its block of memory. */
typedef struct context_block {
    gy_context context;
    roster roster;
    weight_sets sets;
} context_block;

static gy_context *allocate_context(const gy_allocator *allocator, error *e) {
    context_block *block = memory_zeroed(allocator, sizeof *block, e);
    if (!block) return NULL;
    gy_context *context = &block->context;
    if (pthread_mutex_init(&context->lock, NULL) != 0) {
        memory_free(allocator, context);
        return NULL;
    }
    context->allocator = *allocator;
    context->roster = &block->roster;
    context->sets = &block->sets;
    weight_sets_init(context);
    atomic_init(&context->references, 1);
    atomic_flag_clear(&context->reporting);
    return context;
}

gy_status gy_context_new(const gy_context_options *options, gy_context **out) {
    if (!out) return GY_INVALID;
    error e = {0};
    gy_context_options chosen;
    options_read(&chosen, sizeof chosen, options, &e);

    int64_t memory_room = chosen.allocator ? INT64_MAX : gy_memory_room();
    gy_allocator usual = memory_room < INT64_MAX ? cgroup_allocator("") : default_allocator;
    const gy_allocator *allocator = chosen.allocator ? chosen.allocator : &usual;
    if (!allocator->allocate || !allocator->deallocate) {
        error_set(&e, GY_INVALID, "the allocator needs both allocate and deallocate");
        allocator = &default_allocator;
    }
    *out = allocate_context(allocator, &e);
    if (!*out) return GY_OUT_OF_MEMORY;

    if (e.status == GY_OK && configure(*out, &chosen, memory_room, &e)) return GY_OK;
    if (e.status == GY_OUT_OF_MEMORY) {
        gy_context_free(*out);
        *out = NULL;
    }
    error_prepend(&e, "context");
    return context_report(*out, &e);
}

void gy_context_free(gy_context *context) {
    if (!context || atomic_fetch_sub(&context->references, 1) > 1) return;
    weight_sets_free(context);
    device_close(context->device);
    pool_free(context->pool);
    spares_close(context->spares);
    profile_free(context->profile);
    pthread_mutex_destroy(&context->lock);
    gy_allocator allocator = context->allocator;
    memory_free(&allocator, context);
}

const char *gy_context_device(const gy_context *context) {
    return context && context->device ? context->device->name : "cpu";
}
