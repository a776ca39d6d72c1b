/* Feeds any bytes to the reader of time series. The first byte chooses the flags. What is read must
   be whole, and must read the same again with its calendar stored as JSON. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/panel.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void check_series(const panel *p, const series *s) {
    if (s->rows < 1 || s->ahead < 0 || isnan(s->values[0]) ||
        isnan(s->values[(s->rows - 1) * p->columns]))
        abort();
    for (int64_t slot = s->first + s->rows, found; slot < s->first + s->rows + 3; slot++) {
        (void)series_keeps(p, s, slot);
        (void)calendar_find(s->calendar, &(dialect){0}, "--from", calendar_text(s->calendar, slot),
                            &found);
    }
}

static void read_twice(const char *path, const panel_layout *layout) {
    names columns = {0};
    panel p, again;
    if (!panel_read(path, &(dialect){0}, layout, &columns, NULL, &p)) {
        if (!said.failure || !is_utf8(said.failure)) abort();
        return;
    }
    int64_t seasons[MOST_SEASONS];
    (void)calendar_seasons(&p.calendar, seasons);
    for (int64_t i = 0; i < p.series.count; i++) check_series(&p, &p.series.at[i]);

    calendar stored;
    cJSON *json = calendar_to_json(&p.calendar);
    if (!calendar_from_json(json, &stored)) abort();
    cJSON_Delete(json);
    if (!panel_read(path, &(dialect){0}, layout, &columns, &stored, &again) ||
        again.series.count != p.series.count || again.known != p.known)
        abort();
    for (int64_t i = 0; i < p.series.count; i++)
        if (again.series.at[i].first != p.series.at[i].first ||
            again.series.at[i].rows != p.series.at[i].rows)
            abort();
}

static void read_stored_calendar(const char *text) {
    cJSON *json = cJSON_Parse(text);
    calendar c;
    int64_t seasons[MOST_SEASONS], slot;
    if (calendar_from_json(json, &c)) {
        (void)calendar_seasons(&c, seasons);
        (void)calendar_step_text(&c);
        if (calendar_find(&c, &(dialect){0}, "--from", "2024", &slot))
            (void)calendar_text(&c, slot);
    }
    cJSON_Delete(json);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const char *const targets[] = {"y", "y", "y,z", "*"},
                             *const keys[] = {NULL, "s", "s,t", ""},
                             *const times[] = {NULL, NULL, "", "a,b"};
    if (size == 0) return 0;
    panel_layout layout = {targets[*bytes & 3], keys[*bytes >> 2 & 3], times[*bytes >> 4 & 3],
                           .known = *bytes & 64 ? "k" : NULL};
    FILE *file = tmpfile();
    if (!file || fwrite(bytes + 1, 1, size - 1, file) != size - 1 || fflush(file) != 0) abort();
    said = (messages){.silent = true};
    if (*bytes == '{')
        read_stored_calendar(format("%.*s", (int)size, (const char *)bytes));
    else
        read_twice(format("/proc/self/fd/%d", fileno(file)), &layout);
    release_all();
    return fclose(file);
}
