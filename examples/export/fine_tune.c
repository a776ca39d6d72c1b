/* Fine-tunes the GRU that pretrain.c exported, on faster waves than it has seen. This is what would
   run on a device: it does not link Gyre, and all its memory is static.

       export-pretrain gru && cc -O2 -I. fine_tune.c gru.c -lm

   For a Cortex-M4 at -Os, arm-none-eabi-gcc 12 makes 48 KB of flash and 65 KB of static RAM of
   this, linked with newlib-nano, its maths and printf. The initial state is 11 KB of the flash, and
   the scratch memory 53 KB of the RAM. */
#include <stdio.h>

#include "gru.h"
#include "waves.h"

static gru_state state;
static char memory[GRU_MEMORY_SIZE];

/* Returns the mean loss. Each is measured before its update, on waves that are new. */
static float train(waves *data, int steps) {
    const gru_inputs in = {.past = data->past[0], .next = data->next};
    float sum = 0;
    for (int i = 0; i < steps; i++) {
        gru_outputs out;
        const char *cause;
        waves_draw(data);
        if (gru_run(&state, &in, &out, memory, sizeof memory, &cause) != GRU_OK)
            return puts(cause), NAN;
        sum += out.loss;
    }
    return sum / (float)steps;
}

int main(void) {
    waves slow = {.speed = 0.3F, .random = 1}, fast = {.speed = 1.1F};
    state = gru_initial;
    float known = train(&slow, 5), before = train(&fast, 5);
    train(&fast, 300);
    float after = train(&fast, 20);
    printf("loss on slow waves %.4f; on fast ones %.4f, and after fine-tuning %.4f\n", known,
           before, after);
    return !(known < before / 10 && after < before / 10);
}
