#include "train/saver.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/context.h"
#include "data/iterator.h"
#include "io/file.h"
#include "io/json.h"
#include "train/checkpoint.h"
#include "train/copies.h"
#include "train/pace.h"
#include "train/series.h"
#include "train/status.h"
#include "train/step_count.h"

#define SERIES "ckpt"
#define BEST "best"
#define BEST_FILE BEST ".safetensors"

#define ROUND_START_KEY "gyre.round_start"
#define ROUNDS_KEY "gyre.rounds"
#define STALE_KEY "gyre.stale"
#define JUDGED_AT_KEY "gyre.judged_at"
#define REPLICAS_KEY "gyre.replicas"
#define HOSTS_KEY "gyre.hosts"
#define PASS_KEY "gyre.pass"
#define EPOCH_KEY "gyre.epoch"
#define ARRAYS_KEY "gyre.arrays"
#define OPENING_KEY "gyre.opening"
#define OPENING_PASS_KEY "gyre.opening_pass"
#define METRIC_KEY "gyre.best_metric"
#define VALUE_KEY "gyre.best_value"

/* Of several replicas, only the first touches the folder. */
static bool leads(const saver *s) { return replica_leads(replica_of(s->context)); }

static gy_replica company_of(const saver *s) {
    return s->context->replica ? *s->context->replica : (gy_replica){.count = 1, .hosts = 1};
}

static bool in_folder(const saver *s, const char *name, path_buffer *path, error *e) {
    return path_format(path, e, "%s/%s", s->folder, name);
}

static bool exists(const char *path) {
    struct stat about;
    return lstat(path, &about) == 0;
}

static bool lock_folder(saver *s, error *e) {
    path_buffer path;
    if (!in_folder(s, "lock", &path, e)) return false;
    lock_outcome outcome = file_lock_take(&s->lock, path.text, e);
    if (outcome == LOCK_BUSY)
        return error_set(e, GY_IO_ERROR, "%s: another trainer is using this folder", s->folder);
    if (outcome != LOCK_UNSUPPORTED) return outcome == LOCK_TAKEN;
    report_line(s->reporter, GY_LOG_WARNING,
                "%s: the file system has no locks, so a second trainer here would go unnoticed",
                s->folder);
    return true;
}

bool saver_open(saver *s, error *e) {
    if (!s->folder || !s->trains || !leads(s)) return true;
    path_buffer path;
    return output_folder(s->folder, e) && lock_folder(s, e) && in_folder(s, SERIES, &path, e) &&
           series_sweep(path.text, e) &&
           (!s->best.metric || (in_folder(s, BEST, &path, e) && series_sweep(path.text, e)));
}

void saver_close(saver *s) {
    file_lock_drop(&s->lock);
    gy_checkpoint_free(s->best_variables);
}

/* ---- Restoring */

static int64_t noted(const gy_checkpoint *c, const char *key, int64_t otherwise) {
    const char *digits = gy_checkpoint_note(c, key);
    int64_t value = digits ? strtoll(digits, NULL, 10) : -1;
    return value >= 0 && value < INT64_MAX ? value : otherwise;
}

/* The positions that other replicas saved mean nothing to these. */
static void restart_epoch(saver *s, const gy_checkpoint *c, gy_iterator *iterator) {
    iterator_start_epoch(iterator, (epoch_mark){noted(c, PASS_KEY, 0), noted(c, EPOCH_KEY, 0)});
    s->standing.round_start = s->saved_step;
    report_line(s->reporter, GY_LOG_WARNING,
                "the checkpoint is from %" PRId64 " replica(s) on %" PRId64 " host(s), not %" PRId64
                " on %" PRId64 ": the data resumes from the start of its epoch",
                noted(c, REPLICAS_KEY, 1), noted(c, HOSTS_KEY, 1), company_of(s).count,
                company_of(s).hosts);
}

static bool restore(saver *s, const gy_checkpoint *c, gy_iterator *iterator, error *e) {
    if (s->trains && !checkpoint_check_seed(c, e)) return false;
    /* An evaluator has no use for an optimizer's state. */
    gy_extra extra = s->trains ? GY_EXTRA_REFUSE : GY_EXTRA_IGNORE;
    bool is_alike = noted(c, REPLICAS_KEY, 1) == company_of(s).count &&
                    noted(c, HOSTS_KEY, 1) == company_of(s).hosts;
    gy_status status = checkpoint_resume(
        c,
        GY_OPTIONS(gy_checkpoint_options, .iterator = is_alike && leads(s) ? iterator : NULL,
                   .extra = extra),
        !is_alike);
    if (!call_succeeded(s->context, status, e) ||
        (is_alike && !leads(s) && !copies_restore(replica_of(s->context), c, iterator, e)))
        return false;
    s->has_saved = true;
    s->saved_step = step_of(s->global_step);
    if (s->trains)
        s->standing = (standing){noted(c, ROUND_START_KEY, s->saved_step), noted(c, ROUNDS_KEY, 0),
                                 noted(c, STALE_KEY, 0), noted(c, JUDGED_AT_KEY, 0)};
    s->restored_data =
        (provenance){noted(c, ARRAYS_KEY, 0),
                     {noted(c, OPENING_PASS_KEY, 0), is_alike ? noted(c, OPENING_KEY, 0) : 0}};
    if (!is_alike && iterator) restart_epoch(s, c, iterator);
    return true;
}

/* Otherwise they would count among those to keep, and push out whole ones. */
static bool set_aside(const char *base, const id_list *ids, int first, error *e) {
    for (int i = first; i < ids->count; i++) {
        path_buffer path, aside;
        if (!series_path(base, ids->at[i], &path, e) ||
            !path_format(&aside, e, "%s.damaged", path.text))
            return false;
        if (rename(path.text, aside.text) != 0) return file_fail(e, path.text, "rename");
    }
    return true;
}

typedef enum finding { FOUND_NONE, FOUND_DAMAGED, FOUND_WHOLE, FOUND_GONE } finding;

/* Tries the checkpoints above `*seen`, from the newest down. `*last` keeps the last that it read.
 */
static finding try_listed(saver *s, gy_iterator *iterator, int64_t *seen, gy_checkpoint **last,
                          arena *a) {
    error *e = a->error;
    path_buffer base, path;
    id_list ids;
    if (!in_folder(s, SERIES, &base, e) || !series_list(base.text, a, &ids)) return FOUND_NONE;
    finding found = FOUND_NONE;
    for (int i = ids.count - 1; i >= 0 && ids.at[i] > *seen && found != FOUND_WHOLE; i--) {
        if (!series_path(base.text, ids.at[i], &path, e)) break;
        gy_status status = gy_checkpoint_read(s->context, path.text, last);
        if (status == GY_IO_ERROR && !exists(path.text)) return FOUND_GONE;
        if (status == GY_BAD_FILE) {
            report_line(s->reporter, GY_LOG_WARNING, "%s; passing over it",
                        gy_context_message(s->context));
            found = FOUND_DAMAGED;
            continue;
        }
        bool restored = call_succeeded(s->context, status, e) && restore(s, *last, iterator, e);
        if (!restored || (s->trains && !set_aside(base.text, &ids, i + 1, e))) break;
        report_line(s->reporter, GY_LOG_INFO, "restored %s", path.text);
        found = FOUND_WHOLE;
    }
    if (ids.count) *seen = size_max(*seen, ids.at[ids.count - 1]);
    return found;
}

/* A trainer in another process may remove a file that was just listed, once it has a newer one. */
static finding restore_newest(saver *s, gy_iterator *iterator, int64_t *seen, error *e) {
    finding found = leads(s) ? FOUND_GONE : FOUND_NONE;
    gy_checkpoint *c = NULL;
    while (found == FOUND_GONE) {
        arena a = {&s->context->allocator, e};
        found = try_listed(s, iterator, seen, &c, &a);
        arena_free(&a);
    }
    if (copies_hand_round(replica_of(s->context), &c, e) && c && !leads(s) &&
        restore(s, c, iterator, e))
        found = FOUND_WHOLE;
    gy_checkpoint_free(c);
    return found;
}

bool saver_restore_newer(saver *s, int64_t *seen, bool *restored, error *e) {
    *restored = restore_newest(s, NULL, seen, e) == FOUND_WHOLE;
    return e->status == GY_OK;
}

static bool read_best(saver *s, const char *path, error *e) {
    if (!leads(s) || !exists(path)) return true;
    gy_status status = gy_checkpoint_read(s->context, path, &s->best_variables);
    if (status != GY_BAD_FILE) return call_succeeded(s->context, status, e);
    report_line(s->reporter, GY_LOG_WARNING, "%s; the next evaluation will count as the best",
                gy_context_message(s->context));
    return true;
}

static bool recall_best(saver *s, error *e) {
    path_buffer path;
    if (!in_folder(s, BEST_FILE, &path, e) || !read_best(s, path.text, e) ||
        !copies_hand_round(replica_of(s->context), &s->best_variables, e))
        return false;
    const gy_checkpoint *c = s->best_variables;
    if (!c) return true;

    int64_t count;
    const gy_field *tensors = gy_checkpoint_tensors(c, &count);
    double step = gy_field_number(tensors, count, GLOBAL_STEP);
    const char *name = gy_checkpoint_note(c, METRIC_KEY), *value = gy_checkpoint_note(c, VALUE_KEY);
    if (!name || !value || strcmp(name, s->best.metric) != 0 || !(fabs(step) < 0x1p62))
        return error_set(e, GY_INVALID,
                         "%s: was chosen by \"%s\", not by \"%s\"; move it away to choose anew",
                         path.text, name ? name : "", s->best.metric);
    if (leads(s) && s->judged_on && noted(c, ARRAYS_KEY, s->judged_on) != s->judged_on)
        return error_set(
            e, GY_INVALID,
            "%s: was chosen on other data than the evaluator's; move it away to choose anew",
            path.text);
    s->best.value = json_parse_number(value, strlen(value));
    s->best_step = (int64_t)step;
    return true;
}

bool saver_resume(saver *s, gy_iterator *iterator, bool *restored, error *e) {
    *restored = false;
    if (!s->folder) return true;
    int64_t seen = -1;
    finding found = restore_newest(s, iterator, &seen, e);
    if (found == FOUND_DAMAGED)
        error_set(e, GY_BAD_FILE, "every checkpoint is damaged, down to %s",
                  gy_context_message(s->context));
    *restored = found == FOUND_WHOLE;
    /* A trainer that starts afresh owes nothing to the evaluations of an earlier run. */
    return e->status == GY_OK &&
           (!s->best.metric || (s->trains && !*restored) || recall_best(s, e));
}

/* Whether a run that used to be judged has since finished a round that was not. A trainer that
   never was may have an evaluator in another process, whose choice stands. */
static bool has_outrun_best(gy_context *context, const char *path) {
    gy_checkpoint *c;
    (void)gy_checkpoint_read(context, path, &c);
    int64_t judged_at = noted(c, JUDGED_AT_KEY, 0), round_start = noted(c, ROUND_START_KEY, 0);
    gy_checkpoint_free(c);
    return judged_at > 0 && round_start > judged_at;
}

bool saver_file_for_inference(gy_context *context, const char *folder, path_buffer *path,
                              arena *a) {
    const saver *s = &(saver){.folder = folder};
    error *e = a->error;
    path_buffer base, best;
    id_list ids;
    if (!in_folder(s, BEST_FILE, &best, e) || !in_folder(s, SERIES, &base, e) ||
        !series_list(base.text, a, &ids) ||
        (ids.count && !series_path(base.text, ids.at[ids.count - 1], path, e)))
        return false;
    if (exists(best.text) && !(ids.count && has_outrun_best(context, path->text)))
        *path = best;
    else if (!ids.count)
        return error_set(e, GY_IO_ERROR, "%s: the folder has no checkpoint", folder);
    return true;
}

/* ---- Saving */

/* Gives the checkpoint if it could be made, and written to `path` unless that is NULL. */
static gy_checkpoint *capture(const saver *s, const gy_checkpoint_options *options,
                              copy_list copies, const char *path, error *e) {
    gy_checkpoint *c;
    gy_status status = checkpoint_new_with(s->context, options, copies.at, copies.count, &c);
    if (!call_succeeded(s->context, status, e)) return NULL;
    int64_t size;
    const void *bytes = gy_checkpoint_bytes(c, &size);
    if (!path || output_replace(path, bytes, (size_t)size, e)) return c;
    gy_checkpoint_free(c);
    return NULL;
}

static bool write_checkpoint(const saver *s, int64_t step, gy_iterator *iterator, copy_list copies,
                             error *e) {
    epoch_mark mark = iterator ? iterator_epoch(iterator) : (epoch_mark){0};
    provenance data = provenance_now(s->data, s->restored_data, iterator);
    const struct {
        const char *key;
        int64_t value;
    } numbers[] = {
        {ROUND_START_KEY, s->standing.round_start},
        {ROUNDS_KEY, s->standing.rounds},
        {STALE_KEY, s->standing.stale},
        {JUDGED_AT_KEY, s->standing.judged_at},
        {REPLICAS_KEY, company_of(s).count},
        {HOSTS_KEY, company_of(s).hosts},
        {PASS_KEY, mark.pass},
        {EPOCH_KEY, mark.epoch},
        {ARRAYS_KEY, data.arrays},
        {OPENING_KEY, data.opening.digest},
        {OPENING_PASS_KEY, data.opening.pass},
    };
    enum { COUNT = sizeof numbers / sizeof *numbers };
    number_text digits[COUNT] = {0};
    gy_note notes[COUNT];
    for (int i = 0; i < COUNT; i++) {
        (void)snprintf(digits[i].text, sizeof digits[i].text, "%" PRId64, numbers[i].value);
        notes[i] = (gy_note){numbers[i].key, digits[i].text};
    }
    path_buffer base, path;
    if (!in_folder(s, SERIES, &base, e) || !series_path(base.text, step, &path, e)) return false;
    gy_checkpoint_free(capture(s,
                               GY_OPTIONS(gy_checkpoint_options, .iterator = iterator,
                                          .notes = notes, .note_count = COUNT),
                               copies, path.text, e));
    return e->status == GY_OK;
}

/* It looks one loop ahead, so that the wait is not longer than a minute. Replicas have different
   clocks, and all save if one of them wants to. */
static bool is_time_to_save(saver *s, bool *due, error *e) {
    enum { SECONDS_BETWEEN_SAVES = 60 };
    double now = pace_now(), loop = now - s->asked_at;
    s->asked_at = now;
    *due = s->saved_at == 0 || now + 2 * loop >= s->saved_at + SECONDS_BETWEEN_SAVES;
    return replica_any(replica_of(s->context), TOPIC_PACE, due, e);
}

/* Where the user has asked for no checkpoint, weights that are not finite get only a warning. */
static bool is_worth_keeping(saver *s, bool *worth, error *e) {
    error cause = {0};
    bool is_spoiled = !finite_check(&s->allowances, s->context, &cause);
    if (cause.status == GY_OUT_OF_MEMORY)
        error_set(e, cause.status, "%s", cause.message);
    else if (is_spoiled)
        report_line(s->reporter, GY_LOG_WARNING, "%s", cause.message);
    bool agreed = replica_any(replica_of(s->context), TOPIC_VARIABLES, &is_spoiled, e);
    *worth = !is_spoiled;
    return agreed;
}

/* `outdated` is the step of a temporary checkpoint, or else negative. */
static bool clear_up(const saver *s, int64_t outdated, error *e) {
    path_buffer base;
    return !leads(s) || (in_folder(s, SERIES, &base, e) &&
                         (outdated < 0 || series_remove(base.text, outdated, e)) &&
                         (!s->max_to_keep || series_prune(base.text, s->saved_step, s->max_to_keep,
                                                          &s->context->allocator, e)));
}

static bool save_step(saver *s, int64_t step, gy_iterator *iterator, bool is_temporary, error *e) {
    if (step < 0) return error_set(e, GY_INVALID, "a negative step cannot number a checkpoint");
    replica *self = replica_of(s->context);
    arena a = {&s->context->allocator, e};
    copy_list copies = {0};
    if ((!self || copies_collect(self, iterator, step, &a, &copies)) && leads(s))
        write_checkpoint(s, step, iterator, copies, e);
    arena_free(&a);
    if (!replica_meet(self, (offer){TOPIC_CHECKPOINT}, e)) return false;
    int64_t outdated = s->is_temporary ? s->saved_step : -1;
    s->has_saved = true;
    s->saved_step = step;
    s->saved_at = pace_now();
    s->is_temporary = is_temporary;
    return clear_up(s, outdated, e);
}

static bool save_by_the_clock(saver *s, int64_t step, gy_iterator *iterator, error *e) {
    bool due, worth;
    if (!is_time_to_save(s, &due, e)) return false;
    if (!due) return true;
    s->saved_at = pace_now();
    return is_worth_keeping(s, &worth, e) && (!worth || save_step(s, step, iterator, true, e));
}

bool saver_save(saver *s, gy_iterator *iterator, bool forced, error *e) {
    if (!s->folder || !s->trains) return true;
    int64_t step = step_of(s->global_step);
    if (s->has_saved && step == s->saved_step) {
        s->is_temporary &= !forced;
        return true;
    }
    if (!forced && !s->interval) return step < 0 || save_by_the_clock(s, step, iterator, e);
    if (!forced && s->has_saved && step < size_add(s->saved_step, s->interval)) return true;
    finite_check(&s->allowances, s->context, e);
    return replica_meet(replica_of(s->context), (offer){TOPIC_VARIABLES}, e) &&
           save_step(s, step, iterator, false, e);
}

bool saver_judge(saver *s, const gy_field *output, int64_t count, error *e) {
    if (!s->best.metric) return true;
    double value;
    bool better;
    if (!best_compare(&s->best, output, count, &value, &better, e) ||
        (better && !is_worth_keeping(s, &better, e)))
        return false;
    int64_t step = step_of(s->global_step);
    bool is_new = step != s->standing.judged_at;
    s->standing.judged_at = step;
    if (!better) {
        /* After a kill the best may lie ahead of the checkpoint. On the way back to it nothing is
           better, but the first run did not lose its patience there either. */
        bool replays = s->best_variables && step <= s->best_step;
        s->standing.stale = replays ? 0 : s->standing.stale + is_new;
        return true;
    }

    path_buffer path;
    bool writes = s->folder && leads(s);
    if (writes && !(output_folder(s->folder, e) && in_folder(s, BEST_FILE, &path, e))) return false;
    number_text digits = json_print_number(value), arrays;
    (void)snprintf(arrays.text, sizeof arrays.text, "%" PRId64, s->judged_on);
    const gy_note notes[] = {
        {METRIC_KEY, s->best.metric}, {VALUE_KEY, digits.text}, {ARRAYS_KEY, arrays.text}};
    gy_checkpoint *c = capture(
        s, GY_OPTIONS(gy_checkpoint_options, .notes = notes, .note_count = s->judged_on ? 3 : 2),
        (copy_list){0}, writes ? path.text : NULL, e);
    if (!c) return false;
    gy_checkpoint_free(s->best_variables);
    s->best_variables = c;
    s->best.value = value;
    s->best_step = step;
    s->standing.stale = 0;
    return true;
}
