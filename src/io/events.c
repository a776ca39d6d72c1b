/* The field numbers are those of event.proto, summary.proto, histogram.proto and tensor.proto in
   TensorBoard. So few are needed that they are written here directly.

   Each event is appended with one write, and a partial one is removed if the disk fills up. A tag
   is 1 to 1,024 bytes of UTF-8. A histogram's buckets run from the least to the greatest value, and
   there is only one if those are equal. Text may take 16 MiB, and bytes that are not UTF-8 become
   U+FFFD. It is indented so that TensorBoard does not read it as Markdown.

   A trainer with checkpoints marks its start in the file. TensorBoard then drops what a killed run
   had recorded beyond the restored step. */
#include "io/events.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "io/utf8.h"

enum { EVENT_WALL_TIME = 1, EVENT_STEP = 2, EVENT_VERSION = 3, EVENT_SUMMARY = 5 };
enum { EVENT_SESSION_LOG = 7, SESSION_STATUS = 1, SESSION_START = 1 };
enum { SUMMARY_VALUE = 1, VALUE_TAG = 1, VALUE_SIMPLE = 2, VALUE_HISTOGRAM = 5 };
enum { VALUE_TENSOR = 8, VALUE_METADATA = 9, METADATA_PLUGIN = 1, PLUGIN_NAME = 1 };
enum { TENSOR_DTYPE = 1, TENSOR_SHAPE = 2, TENSOR_STRINGS = 8, DTYPE_STRING = 7 };
enum { HISTOGRAM_MIN = 1, HISTOGRAM_MAX, HISTOGRAM_NUM, HISTOGRAM_SUM, HISTOGRAM_SUM_SQUARES };
enum { HISTOGRAM_LIMITS = 6, HISTOGRAM_COUNTS = 7 };

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 };

/* ---- Protocol buffers */

/* A message is given room for its whole event at the start, so that none of the `put` functions can
   fail. */
typedef struct message {
    uint8_t *bytes;
    size_t size;
} message;

static void put(message *m, const void *bytes, size_t size) {
    memcpy(m->bytes + m->size, bytes, size);
    m->size += size;
}

static void put_varint(message *m, uint64_t value) {
    for (; value >= 0x80; value >>= 7) m->bytes[m->size++] = (uint8_t)(value | 0x80);
    m->bytes[m->size++] = (uint8_t)value;
}

static void put_key(message *m, unsigned field, unsigned wire) { put_varint(m, field << 3 | wire); }

static void put_integer(message *m, unsigned field, int64_t value) {
    put_key(m, field, WIRE_VARINT);
    put_varint(m, (uint64_t)value);
}

static void put_double(message *m, unsigned field, double value) {
    put_key(m, field, WIRE_64_BITS);
    put(m, &value, sizeof value);
}

static size_t begin(message *m, unsigned field) {
    put_key(m, field, WIRE_BYTES);
    return m->size;
}

/* Puts the length in front of what was written since `begin`. */
static void end(message *m, size_t start) {
    uint8_t bytes[10];
    message length = {bytes};
    put_varint(&length, m->size - start);
    memmove(m->bytes + start + length.size, m->bytes + start, m->size - start);
    memcpy(m->bytes + start, bytes, length.size);
    m->size += length.size;
}

static void put_bytes(message *m, unsigned field, const void *bytes, size_t size) {
    size_t start = begin(m, field);
    put(m, bytes, size);
    end(m, start);
}

/* ---- Text */

/* TensorBoard reads text as Markdown, where indented lines are shown as they are. */
#define INDENT "    "
#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

static void put_verbatim(message *m, const char *text, size_t size) {
    put(m, INDENT, strlen(INDENT));
    for (size_t at = 0, length; at < size; at += length ? length : 1) {
        length = utf8_next(text + at, size - at);
        put(m, length ? text + at : REPLACEMENT_CHARACTER,
            length ? length : strlen(REPLACEMENT_CHARACTER));
        bool ends_line =
            text[at] == '\n' || (text[at] == '\r' && (at + 1 == size || text[at + 1] != '\n'));
        if (ends_line) put(m, INDENT, strlen(INDENT));
    }
}

/* ---- Records: a length of 8 bytes, its checksum of 4, the event, and its checksum */

enum { FRAME_HEAD = 12, FRAME_TAIL = 4 };

/* Enough for any event but its text: the tag, a histogram, and all keys and lengths. */
enum { EVENT_ROOM = LONGEST_TAG + LONGEST_PREFIX + 1024 };

/* CRC-32C, which zlib lacks, rotated and offset as the format asks. */
static uint32_t masked_crc(const uint8_t *bytes, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8;
}

static message event_begin(uint8_t *room, int64_t step) {
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    message m = {.size = FRAME_HEAD};
    m.bytes = room;
    put_double(&m, EVENT_WALL_TIME, (double)now.tv_sec + (double)now.tv_nsec * 1e-9);
    put_integer(&m, EVENT_STEP, step);
    return m;
}

static bool event_end(event_file *file, message *m, error *e) {
    size_t length = m->size - FRAME_HEAD;
    write_little_endian(m->bytes, 8, length);
    write_little_endian(m->bytes + 8, 4, masked_crc(m->bytes, 8));
    write_little_endian(m->bytes + m->size, FRAME_TAIL, masked_crc(m->bytes + FRAME_HEAD, length));
    if (output_append(file->descriptor, file->path.text, m->bytes, m->size + FRAME_TAIL, e)) {
        file->size += (int64_t)m->size + FRAME_TAIL;
        return true;
    }
    /* Readers stop at part of a record, which would hide all that is written later. */
    if (ftruncate(file->descriptor, (off_t)file->size) != 0)
        error_append(e, "; its last event is incomplete");
    return false;
}

bool events_open(event_file *file, const gy_allocator *allocator, const char *folder, error *e) {
    *file = (event_file){allocator, -1};
    /* Readers take the files in order of name, so the time comes first, to the microsecond. */
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    path_buffer prefix;
    if (!output_folder(folder, e) ||
        !path_format(&prefix, e, "%s/events.out.tfevents.%010lld.%06ld", folder,
                     (long long)now.tv_sec, now.tv_nsec / 1000))
        return false;
    file->descriptor = output_create(prefix.text, "", &file->path, e);
    if (file->descriptor < 0) return false;

    uint8_t room[EVENT_ROOM];
    message m = event_begin(room, 0);
    put_bytes(&m, EVENT_VERSION, "brain.Event:2", strlen("brain.Event:2"));
    return event_end(file, &m, e);
}

void events_close(event_file *file) {
    if (file->descriptor >= 0) (void)close(file->descriptor);
    file->descriptor = -1;
}

bool events_restart(event_file *file, int64_t step, error *e) {
    uint8_t room[EVENT_ROOM];
    message m = event_begin(room, step);
    size_t session = begin(&m, EVENT_SESSION_LOG);
    put_integer(&m, SESSION_STATUS, SESSION_START);
    end(&m, session);
    return event_end(file, &m, e);
}

/* ---- Summaries, of one value each */

typedef struct summary {
    message m;
    size_t start, value;
} summary;

static summary summary_begin(uint8_t *room, event_label label) {
    summary s = {event_begin(room, label.step)};
    s.start = begin(&s.m, EVENT_SUMMARY);
    s.value = begin(&s.m, SUMMARY_VALUE);
    size_t tag = begin(&s.m, VALUE_TAG);
    put(&s.m, label.prefix, strnlen(label.prefix, LONGEST_PREFIX));
    put(&s.m, label.tag, strnlen(label.tag, LONGEST_TAG));
    end(&s.m, tag);
    return s;
}

static bool summary_end(event_file *file, summary *s, error *e) {
    end(&s->m, s->value);
    end(&s->m, s->start);
    return event_end(file, &s->m, e);
}

bool events_scalar(event_file *file, event_label label, float value, error *e) {
    uint8_t room[EVENT_ROOM];
    summary s = summary_begin(room, label);
    put_key(&s.m, VALUE_SIMPLE, WIRE_32_BITS);
    put(&s.m, &value, sizeof value);
    return summary_end(file, &s, e);
}

bool events_histogram(event_file *file, event_label label, const histogram *h, error *e) {
    uint8_t room[EVENT_ROOM];
    summary s = summary_begin(room, label);
    size_t start = begin(&s.m, VALUE_HISTOGRAM);
    put_double(&s.m, HISTOGRAM_MIN, h->low);
    put_double(&s.m, HISTOGRAM_MAX, h->high);
    put_double(&s.m, HISTOGRAM_NUM, h->count);
    put_double(&s.m, HISTOGRAM_SUM, h->sum);
    put_double(&s.m, HISTOGRAM_SUM_SQUARES, h->squares);
    put_bytes(&s.m, HISTOGRAM_LIMITS, h->limits, (size_t)h->buckets * sizeof(double));
    put_bytes(&s.m, HISTOGRAM_COUNTS, h->counts, (size_t)h->buckets * sizeof(double));
    end(&s.m, start);
    return summary_end(file, &s, e);
}

bool events_text(event_file *file, event_label label, const char *text, size_t size, error *e) {
    /* At worst, every byte ends a line. */
    uint8_t *room = memory_new(file->allocator, EVENT_ROOM + size * (1 + strlen(INDENT)), e);
    if (!room) return false;
    summary s = summary_begin(room, label);
    size_t metadata = begin(&s.m, VALUE_METADATA), plugin = begin(&s.m, METADATA_PLUGIN);
    put_bytes(&s.m, PLUGIN_NAME, "text", strlen("text"));
    end(&s.m, plugin);
    end(&s.m, metadata);

    size_t tensor = begin(&s.m, VALUE_TENSOR);
    put_integer(&s.m, TENSOR_DTYPE, DTYPE_STRING);
    end(&s.m, begin(&s.m, TENSOR_SHAPE));
    size_t string = begin(&s.m, TENSOR_STRINGS);
    put_verbatim(&s.m, text, size);
    end(&s.m, string);
    end(&s.m, tensor);
    bool written = summary_end(file, &s, e);
    memory_free(file->allocator, room);
    return written;
}
