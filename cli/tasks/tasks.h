/* The tasks that `gyre train` knows. */
#ifndef CLI_TASKS_H
#define CLI_TASKS_H

#include "model/task_model.h"

extern const task text_task, classify_task, forecast_task, recurrent_forecast_task, tag_task;

/* All of them, and then NULL. */
extern const task *const tasks[];

/* Samples from a text model, as the prompt, length, temperature and stop of `o` say. The text
   begins with the prompt. */
bool text_generate(model *m, const options *o, char **text);

#endif
