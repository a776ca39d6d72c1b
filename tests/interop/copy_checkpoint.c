/* copy_checkpoint FROM TO: makes variables of the tensors of any safetensors file, and saves those
   as a checkpoint. On failure, prints the message and exits with 1. */
#include <stdio.h>

#include "gyre/gyre.h"

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    gy_context *context;
    gy_checkpoint *from = NULL, *to = NULL;
    gy_status status = gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1), &context);
    if (status == GY_OK) status = gy_checkpoint_read(context, argv[1], &from);
    if (status == GY_OK)
        status = gy_checkpoint_restore(from,
                                       GY_OPTIONS(gy_checkpoint_options, .extra = GY_EXTRA_CREATE));

    gy_note note = {"note", gy_checkpoint_note(from, "note")};
    const gy_checkpoint_options *options =
        GY_OPTIONS(gy_checkpoint_options, .weights_only = true, .notes = &note,
                   .note_count = note.text != NULL);
    if (status == GY_OK) status = gy_checkpoint_new(context, options, &to);
    if (status == GY_OK) status = gy_checkpoint_write(to, argv[2]);
    if (status != GY_OK) printf("%s\n", gy_context_message(context));
    gy_checkpoint_free(from);
    gy_checkpoint_free(to);
    gy_context_free(context);
    return status != GY_OK;
}
