/* Prints results on standard output: figures, for people or as JSON, and CSV. */
#ifndef CLI_RESULTS_H
#define CLI_RESULTS_H

#include <cJSON.h>

#include "base/allocation.h"

/* A key of some results, and its value, as people read them. */
char *result_name(const cJSON *item);
char *result_text(const cJSON *item);

/* An object, on one line of JSON or as a line for each member. */
void print_results(const cJSON *results, bool json);

/* Prints a cell, and then `ending`: a comma or a line break. A spreadsheet takes it for text or for
   a plain number, and never for a formula. */
void print_cell(const char *text, char ending);

/* Prints a comma, and a value down to a ten-thousandth of its `uncertainty`, however high it is. */
void print_estimate(double value, double uncertainty);

#endif
