/* Joins series whose names are one name, typed in two ways. */
#ifndef CLI_SPELLINGS_H
#define CLI_SPELLINGS_H

#include "read/timeline.h"

/* Makes one group, with a warning, of those whose `keys` differ only in case, in width or by a
   final point. Its first row is then one with the commonest spelling. Names that have a time in
   common stay apart, since codes may well differ only in case. */
void join_spellings(const table *t, const column_list *keys, const timeline *line, groups *series);

#endif
