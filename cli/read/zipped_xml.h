/* Reads the XML files inside a zip archive as streams, within the limit on a file's size. */
#ifndef CLI_ZIPPED_XML_H
#define CLI_ZIPPED_XML_H

#include <zip.h>

#include "base/allocation.h"

enum { MOST_PARTS = 20000 };

typedef struct archive {
    const char *path; /* for messages */
    zip_t *zip;
    int64_t unpacked; /* bytes so far */
} archive;

/* The bytes must last until it is closed. */
bool archive_open(const char *path, const buffer *bytes, archive *a);
void archive_close(archive *a);
bool archive_has(const archive *a, const char *part);

/* Fails with a message that the workbook is damaged. */
bool archive_is_damaged(const archive *a, const char *cause);

typedef enum xml_step { XML_GO_ON, XML_ENOUGH, XML_FAILED } xml_step;

/* Names come without their prefix, since each program chooses its own. */
typedef struct xml_element {
    const char *name, *parent;
    const char **attributes; /* only at its start */
    const char *text;        /* only at its end: what follows the latest tag */
} xml_element;

typedef xml_step (*xml_handler)(void *user, const xml_element *e);

/* Calls `start` and `end`, either of which may be NULL, for each element of a part. If the part is
   to be read `whole`, its declared size is checked first. */
bool archive_read(archive *a, const char *part, bool whole, xml_handler start, xml_handler end,
                  void *user);

/* An attribute's value, or "". */
const char *xml_attribute(const xml_element *e, const char *name);

/* Whether an attribute is "1" or "true". */
bool xml_flag(const xml_element *e, const char *name);

#endif
