/* The host's side of the back end: loaded code, the state of a run, and the parts of a launch. */
#ifndef GYRE_CUDA_LAUNCHES_H
#define GYRE_CUDA_LAUNCHES_H

#include "backend/backend.h"
#include "backend/cuda/kernel_text.h"
#include "backend/cuda/protocol.h"
#include "base/growable.h"
#include "base/profile.h"

/* How a plan reads one feed. */
typedef struct feed_use {
    const host_source *source; /* NULL if it only asks whether there is a batch */
    int each_step;             /* the batches that every step takes */
    bool varies;               /* a step may take or ask for more */
} feed_use;

typedef struct cuda_code {
    gy_context *context;
    device *device;
    const plan *plan;
    kernel_text kernel; /* without its text */
    cuda_module module;
    cuda_function function;
    char *literals;

    feed_use feeds[MOST_FEEDS];
    const host_source *result; /* if it reads that of the step before */
    bool has_step_loop;
    profile_line **lines; /* by step, if there is a profile */
} cuda_code;

/* Memory that is replaced, and not copied, when it has to grow. That may wait for the device, so it
   happens only between launches. */
typedef struct device_block {
    memory_kind kind;
    char *data;
    int64_t bytes;
} device_block;

/* The host's end of a feed's ring. The counts are those of the current launch. */
typedef struct batch_ring {
    device_block memory;
    int64_t entry_bytes;
    int64_t lead; /* how many batches are staged before a launch; it grows if they run out */
    int64_t wanted, staged, passed;
    int64_t asked;   /* by the step in progress, in earlier launches; a live feed gives no more */
    bool is_blocked; /* by the end of the data, by a failure, or by a batch that is too large */
} batch_ring;

/* The answers that the step in progress has had, as records. */
typedef struct journal {
    growable records;
    int64_t bytes, count;
    bool has_vote;  /* the other replicas will commit, so this one must too */
    bool has_ended; /* the data has */
} journal;

typedef struct kernel_arguments {
    launch launched;
    char *variables[];
} kernel_arguments;

typedef struct cuda_run {
    const cuda_code *code;
    device *device;
    cuda_stream stream;
    kernel_arguments *arguments;
    char **places; /* by variable: where the host has it */

    device_block arena, states, heap, inputs; /* on the device */
    device_block reports, staging, letters;   /* pinned; `staging` is copied to `inputs` */
    device_block answers;                     /* pinned, with a copy of the journal */
    journal journal;
    batch_ring rings[MOST_FEEDS];
    int64_t heap_bytes, letter_bytes; /* for the next launch */
    int64_t travellers;               /* where their copies begin in `inputs` */

    slot *slots; /* those that the kernel has reported */
    gy_tensor *tensors;
    growable copies; /* of the outputs, or of the operands of a check that has failed */

    /* The call in progress. */
    run_io *io;
    error *error;
    int64_t steps, committed;
    bool goes_singly;                       /* each launch makes one step */
    unsigned long visits;                   /* the device's, when the current launch began */
    int64_t committed_before, letters_read; /* the current launch, and in it */
} cuda_run;

static inline board *board_of(const cuda_run *run) { return (board *)(void *)run->reports.data; }

/* The kernel reads these while it runs. */
static inline void tell_kernel(int64_t *news, int64_t value) {
    __atomic_store_n(news, value, __ATOMIC_RELEASE);
}

/* Sets the sizes that grow on demand to their first values. */
static inline void start_small(cuda_run *run) {
    run->heap_bytes = 1 << 20;
    run->letter_bytes = 2048;
}

/* ---- loader.c */

bool device_block_reserve(device *d, device_block *b, int64_t bytes, error *e);

/* ---- launches.c */

/* The back end's `call`. */
int64_t cuda_call(void *state, run_io *io, int64_t steps, error *e);

/* ---- staging.c */

/* Fills `staging`, and points the kernel's arguments at all that it will find in `inputs` or in
   mirrors. Gives the bytes, and only counts them unless `writes` is set. */
int64_t pack_inputs(cuda_run *run, bool writes);

/* After a launch, these give the host what the kernel has written of some variables: those that
   travel with it, and those that the user watches. */
void fetch_travellers(cuda_run *run);
void fetch_watched(cuda_run *run);

/* ---- laps.c */

/* The laps lie at the end of a run's `states`. */
static inline int64_t lap_bytes(const cuda_code *code) {
    return code->lines ? code->plan->steps.count * (int64_t)sizeof(lap) : 0;
}

bool laps_attach(cuda_code *code, arena *a);
void laps_collect(cuda_run *run);

/* ---- rings.c. Those that give a bool say whether they have found anything to do. */

int64_t record_size(const gy_tensor *tensors, int count);
void record_write(char *record, const gy_tensor *tensors, int count);
void record_read(char *record, const call_tensor *types, int count, gy_tensor *tensors);

/* Before a launch: makes room, and stages the first batches. A failure is left in the run's error.
 */
void rings_prepare(cuda_run *run);
bool stage_batches(cuda_run *run);

/* Ends a step for each letter. One that calls the user waits until the kernel `has_stopped`. */
bool read_letters(cuda_run *run, bool has_stopped);

/* Puts the host calls of a step that has failed in the outbox, for its message. */
void post_unsent(cuda_run *run);

/* After STOP_NO_BATCH: whether another launch would get further. If not, the data has ended or the
   run's error says why. */
bool mend_lack_of_batch(cuda_run *run, const host_source *source, int64_t number);

/* ---- questions.c */

/* Before a launch: gives it the answers so far. */
void answers_prepare(cuda_run *run);

/* Says whether there was a question. */
bool answer_question(cuda_run *run);

static inline void journal_clear(journal *j) { *j = (journal){j->records}; }

/* ---- reported.c */

void take_outputs(cuda_run *run);

/* Words the run's error for a kernel that has stopped at the step. */
void explain_report(cuda_run *run, const step *s, bool has_failed_check);

#endif
