/* Implements `gy_program_export_onnx`: the program's graph is translated into a draft, which is
   encoded and then written. Nothing touches the file before the whole model exists. */
#include <string.h>

#include "export/encode.h"
#include "export/translator.h"

typedef struct request {
    const char *path;
    const gy_onnx_export_options *options;
} request;

static bool check_notes(ledger *l, const gy_onnx_export_options *o) {
    if (o->note_count < 0 || (o->note_count && !o->notes))
        return ledger_fail(l, GY_INVALID, "`notes` must hold `note_count` notes");
    for (int64_t i = 0; i < o->note_count; i++) {
        if (!o->notes[i].key || !o->notes[i].text)
            return ledger_fail(l, GY_INVALID, "a note needs a key and a text");
        for (int64_t k = 0; k < i; k++)
            if (strcmp(o->notes[k].key, o->notes[i].key) == 0)
                return ledger_fail(l, GY_INVALID, "two notes have the key \"%s\"", o->notes[i].key);
    }
    return true;
}

static gy_status write_model(const gy_graph *graph, void *user) {
    const request *r = user;
    ledger l = ledger_open(graph->context, INT64_MAX);
    gy_onnx_export_options options;
    if (!r->path) ledger_fail(&l, GY_INVALID, "the path is NULL");
    if (ledger_read_options(&l, &options, sizeof options, r->options)) check_notes(&l, &options);
    ox_draft d;
    ox_begin(&d, &l);
    ox_translate(&d, graph);
    Onnx__ModelProto model = ox_encode(&d, &options);
    if (!ox_failed(&d)) wire_save(&l, graph->context, &model, r->path);
    ledger_close(&l);
    return ledger_report(&l, graph->context, "export_onnx");
}

gy_status gy_program_export_onnx(const gy_program *program, const char *path,
                                 const gy_onnx_export_options *options) {
    return gy_program_inspect(program, write_model, &(request){path, options});
}
