/* Writes a tagger's part of the report. */
#ifndef CLI_TAG_REPORT_H
#define CLI_TAG_REPORT_H

#include "tag/tag_scores.h"

/* Reorders the tallies in `scores`. */
void add_tag_report(const model *m, const tagged *data, const chosen_tag *chosen,
                    const tag_scores *scores, buffer *page);

#endif
