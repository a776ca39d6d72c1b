/* Lists the tasks, so that a model folder's task can be found by its name. */
#include "tasks/tasks.h"

const task *const tasks[] = {&text_task, &classify_task, &forecast_task, &tag_task, NULL};
