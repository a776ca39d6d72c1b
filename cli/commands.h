/* Declares the commands. Each gets a model that so far has only its options and, for training, its
   task. `words` are the operands that are named beside it. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "model/task_model.h"

bool command_train(model *m, const char *const *words);    /* FILE */
bool command_eval(model *m, const char *const *words);     /* DIR FILE */
bool command_predict(model *m, const char *const *words);  /* DIR FILE */
bool command_generate(model *m, const char *const *words); /* DIR */
bool command_inspect(model *m, const char *const *words);  /* DIR */
bool command_export(model *m, const char *const *words);   /* DIR */

/* Reads a model folder, and starts the model with its weights. */
bool open_model(model *m, const char *folder);

#endif
