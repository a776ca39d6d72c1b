#include "tasks/tasks.h"

const task *const tasks[] = {&text_task, &classify_task, &forecast_task, NULL};
