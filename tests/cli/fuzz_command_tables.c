/* Feeds any bytes to the command's readers: as a text, as labelled rows and as a time series. */
#include <stdlib.h>

#include "base/message.h"
#include "base/unicode.h"
#include "model/folder.h"
#include "tasks/tasks.h"
#include "tasks/time_series.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* As a forecast does. */
static void name_next_times(model *m, const char *path) {
    filled_series s;
    if (!series_read(m, path, false, &s)) abort();
    for (int i = 0; i < 3; i++) (void)calendar_text(&s.calendar, s.rows + i);
}

static void read_as(const task *t, const char *path) {
    model m = {t, t->defaults};
    m.options.text = m.options.target = "a";
    m.options.label = "b";
    examples data;
    bool learned = t->read(&m, path, true, &data);
    if (learned && (data.training < 1 || data.held_out < 1 || !t->is_whole(&m))) abort();
    /* What was trained on can be evaluated. */
    if (learned ? !t->read(&m, path, false, &data) : !said.failure || !is_utf8(said.failure))
        abort();
    if (learned && t == &forecast_task) name_next_times(&m, path);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    FILE *file = tmpfile();
    if (!file || fwrite(bytes, 1, size, file) != size || fflush(file) != 0) abort();
    json_start();
    for (const task *const *t = tasks; *t; t++) {
        read_as(*t, format("/proc/self/fd/%d", fileno(file)));
        release_all();
        said = (messages){0};
    }
    return fclose(file);
}
