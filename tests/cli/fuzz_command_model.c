/* Feeds any bytes to the reader of a model folder's description. What it accepts must be described
   again in a way that it accepts. The weights beside it are fuzz_safetensors.c's concern. */
#include <stdlib.h>

#include "base/message.h"
#include "model/folder.h"
#include "tasks/tasks.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static bool parse(buffer text, model *m) {
    cJSON *json;
    return json_parse("input", text, &json) && model_from_description("input", json, tasks, m);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    json_start();
    buffer text = {0};
    append(&text, bytes, (int64_t)size);
    model m = {0}, again = {0};
    if (parse(text, &m) &&
        !parse((buffer){cJSON_Print(model_describe(&m, "input", &(examples){0}))}, &again))
        abort();
    release_all();
    said = (messages){0};
    return 0;
}
