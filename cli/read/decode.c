/* Reads a file through zlib, and converts it with iconv. The encoding comes from the user, or else,
   if the file is not UTF-8, from uchardet.

   Line ends may be LF, CRLF or CR, and accents composed or decomposed. UTF-16 and UTF-32 are known
   by their byte-order mark. A file that is too short for uchardet to tell, or is damaged UTF-8, is
   an error that gives the line. Binary forms such as .xls, .xlsb, .ods, Parquet and zip archives
   are refused, with advice on converting them.

   Guesses of Latin-1, or of a rare Latin encoding such as IBM852, are read as Windows-1252.
   Shift_JIS, ISO-8859-9, EUC-KR, GB2312 and TIS-620 are read as their supersets CP932,
   Windows-1254, CP949, GB18030 and CP874. */
#include "read/decode.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <string.h>
#include <sys/stat.h>
#include <uchardet.h>
#include <unistd.h>
#include <zlib.h>

#include "base/message.h"
#include "base/unicode.h"

enum { LARGEST = LARGEST_FILE_MIB << 20, CHUNK = 1 << 16 };

static bool too_large(const char *path) {
    return fail("%s: holds more than %d MiB, which is the limit; use a part of it", path,
                LARGEST_FILE_MIB);
}

static bool unpack(const char *path, gzFile file, buffer *bytes) {
    int size, problem;
    do {
        RESERVE(*bytes, CHUNK + 1);
        size = gzread(file, bytes->at + bytes->count, CHUNK);
        bytes->count += most(size, 0);
        if (bytes->count > LARGEST) return too_large(path);
    } while (size > 0);
    (void)gzerror(file, &problem);
    if (problem == Z_ERRNO) return fail("%s: %s", path, strerror(errno));
    append(bytes, "", 0);
    return problem == Z_OK || fail("%s: the gzip data is damaged or cut short", path);
}

bool source_read_bytes(const char *path, buffer *bytes) {
    *bytes = (buffer){0};
    struct stat about;
    if (stat(path, &about) == 0 && about.st_size > LARGEST) return too_large(path);
    int descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY);
    if (descriptor < 0) return fail("%s: %s", path, strerror(errno));
    gzFile file = gzdopen(descriptor, "rb");
    if (!file) out_of_memory();
    bool whole = unpack(path, file, bytes);
    (void)gzclose(file);
    return whole;
}

static int64_t line_at(const char *text, const char *place) {
    int64_t line = 1;
    for (; text < place; text++) line += *text == '\n' || (*text == '\r' && text[1] != '\n');
    return line;
}

/* ---- Files that are not text */

#define SIGNATURE(start, ...)                                                                      \
    { start, sizeof(start) - 1, __VA_ARGS__ }

bool is_zip(const buffer *bytes) {
    return bytes->count >= 4 && memcmp(bytes->at, "PK\3\4", 4) == 0;
}

static bool is_text(const char *path, const buffer *bytes) {
    static const char pandas[] = "save it as CSV, for example with pandas' to_csv",
                      unpack[] = "unpack it first, since only gzip is read",
                      plain[] = "save its content as CSV or plain text";
    static const struct {
        const char *start;
        size_t size;
        const char *form, *advice;
    } forms[] = {
        SIGNATURE("PK\3\4", "a workbook, a document or a zip archive", plain),
        SIGNATURE("\xd0\xcf\x11\xe0",
                  "an old Excel file (.xls), a Word file, or a workbook with a password",
                  "save it as .xlsx without a password, or as CSV"),
        SIGNATURE("PAR1\x15", "a Parquet file", pandas),
        SIGNATURE("ARROW1\0", "an Arrow or Feather file", pandas),
        SIGNATURE("Obj\1", "an Avro file", pandas),
        SIGNATURE("\x89HDF", "an HDF5 or netCDF file", pandas),
        SIGNATURE("CDF\1", "a netCDF file", pandas),
        SIGNATURE("\x93NUMPY", "a NumPy array", "save it as CSV, for example with numpy.savetxt"),
        SIGNATURE("\x80\4\x95", "a Python pickle", pandas),
        SIGNATURE("\x80\5\x95", "a Python pickle", pandas),
        SIGNATURE("X\n\0\0\0", "an R data file", "save it with write.csv"),
        SIGNATURE("RDX3\nX", "an R data file", "save it with write.csv"),
        SIGNATURE("$FL2@", "an SPSS file", "export it as CSV"),
        SIGNATURE("<stata_dta>", "a Stata file", "export it as CSV"),
        SIGNATURE("\0\0\0\0\0\0\0\0\0\0\0\0\xc2\xea\x81\x60", "a SAS file", "export it as CSV"),
        SIGNATURE("SQLite format 3\0", "an SQLite database", "export the table as CSV"),
        SIGNATURE("%PDF-", "a PDF file", plain),
        SIGNATURE("\xfd"
                  "7zXZ",
                  "packed with xz", unpack),
        SIGNATURE("BZh91AY&SY", "packed with bzip2", unpack),
        SIGNATURE("\x28\xb5\x2f\xfd", "packed with zstd", unpack),
        SIGNATURE("7z\xbc\xaf", "a 7-Zip archive", unpack),
        SIGNATURE("Rar!\x1a", "a RAR archive", unpack),
    };
    for (int i = 0; i < COUNT(forms); i++)
        if ((size_t)bytes->count >= forms[i].size &&
            memcmp(bytes->at, forms[i].start, forms[i].size) == 0)
            return fail("%s: is %s; %s", path, forms[i].form, forms[i].advice);
    return true;
}

/* ---- Encodings */

/* Where the bytes stop being UTF-8 without NULs. */
static const char *end_of_utf8(const char *text) {
    for (;;) {
        while (*text && (uint8_t)*text < 0x80) text++;
        const char *next = text;
        if (next_character(&next) <= 0) return text;
        text = next;
    }
}

/* uchardet is slow on much text beyond ASCII, so it gets a part, from where that text begins. */
static char *detect(const buffer *bytes) {
    enum { SAMPLE = 1 << 20, LEAD = 1000 };
    int64_t start = 0;
    while (start < bytes->count && (uint8_t)bytes->at[start] < 0x80) start++;
    start = most(start - LEAD, 0);
    uchardet_t detector = uchardet_new();
    if (uchardet_handle_data(detector, bytes->at + start,
                             (size_t)least(bytes->count - start, SAMPLE)))
        out_of_memory();
    uchardet_data_end(detector);
    char *name = format("%s", uchardet_get_charset(detector));
    uchardet_delete(detector);
    return name;
}

/* uchardet cannot be told which encodings to expect. It names these, which spreadsheets do not
   write, for about half of all Western texts with few accents, and Windows-1252 is then what is
   meant. It also names a standard where Windows writes a superset, with signs such as the euro. */
static const char *expected_name(const char *name) {
    static const char *const supersets[][2] = {
        {"SHIFT_JIS", "CP932"}, {"ISO-8859-9", "WINDOWS-1254"}, {"EUC-KR", "CP949"},
        {"GB2312", "GB18030"},  {"TIS-620", "CP874"},           {"ISO-8859-11", "CP874"}};
    for (int i = 0; i < COUNT(supersets); i++)
        if (strcmp(name, supersets[i][0]) == 0) return supersets[i][1];
    static const char rare[] =
        " ISO-8859-1 ISO-8859-3 ISO-8859-4 ISO-8859-10 ISO-8859-13 ISO-8859-16 "
        "IBM852 MAC-CENTRALEUROPE VISCII WINDOWS-1258 ";
    return strstr(rare, format(" %s ", name)) ? "WINDOWS-1252" : name;
}

/* NULL if it is unknown. `*is_guess` is set if a sound file could be in another. */
static const char *encoding_of(const char *path, const buffer *bytes, const char *likely,
                               bool *is_guess) {
    const char *b = bytes->at, *end = end_of_utf8(b);
    /* ISO-2022 passes for ASCII, but for its escapes. */
    bool has_escapes = likely && strstr(likely, "2022") && strchr(b, '\033');
    if (end == b + bytes->count && !has_escapes) return "UTF-8";

    const char *name = expected_name(detect(bytes));
    bool is_unicode = strncmp(name, "UTF-", 4) == 0;
    if (likely && !is_unicode) {
        note("%s: is read as %s, like the training data; --encoding names another", path, likely);
        return likely;
    }
    if (!is_unicode && strlen(b) < (size_t)bytes->count) return "UTF-8";
    if (is_unicode && strcmp(name, "UTF-8") != 0) note("%s: is read as %s", path, name);
    *is_guess = !is_unicode;
    return *name ? name : NULL;
}

/* Shows the first word beyond ASCII, from which the user can tell whether the guess is right. */
static void warn_of_guess(const char *path, const char *text, const char *encoding) {
    enum { SHOWN = 20 };
    const char *first = text;
    while (*first && (uint8_t)*first < 0x80) first++;
    const char *word = first;
    while (word > text && first - word < SHOWN && !strchr(" \t\r\n,;|\"", word[-1])) word--;
    size_t size = (size_t)(first - word) + strcspn(first, " \t\r\n,;|\"");
    warn("%s, line %" PRId64
         ": is not UTF-8, so the file is read as %s, which gives %s; if that is "
         "wrong, name the file's encoding with --encoding",
         path, line_at(text, first), encoding, quoted(format("%.*s", (int)size, word)));
}

static bool convert(const char *path, const buffer *bytes, const char *encoding, buffer *text) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return misuse("%s: the encoding %s is unknown; `iconv -l` lists the names for --encoding",
                      path, quoted(encoding));
    char *from = bytes->at, chunk[CHUNK];
    size_t left = (size_t)bytes->count;
    bool valid;
    do {
        char *to = chunk;
        size_t room = sizeof chunk;
        valid = iconv(converter, &from, &left, &to, &room) != (size_t)-1 || errno == E2BIG;
        append(text, chunk, to - chunk);
    } while (valid && left > 0);
    /* Some encodings hold back the last letter, in case an accent follows. */
    char *to = chunk;
    (void)iconv(converter, NULL, NULL, &to, &(size_t){sizeof chunk});
    append(text, chunk, to - chunk);
    (void)iconv_close(converter);

    /* iconv lets numbers beyond Unicode through. */
    const char *end = end_of_utf8(text->at);
    if (valid && end == text->at + text->count) return true;
    if (!*end && end < text->at + text->count)
        return fail("%s, line %" PRId64
                    ": holds a NUL byte, which text does not; if the file is UTF-16 without a "
                    "byte-order mark, pass --encoding utf-16le or utf-16be",
                    path, line_at(text->at, end));
    /* If UTF-8 is damaged in one place, any other encoding would garble the rest. */
    return fail(
        "%s, line %" PRId64 ": is not valid %s; mend it%s", path, line_at(text->at, end), encoding,
        strcmp(encoding, "UTF-8") == 0 ? "" : ", or name the file's encoding with --encoding");
}

void append_normalised(buffer *b, const char *text) {
    append(b, "", 0);
    while (*text) {
        size_t size = strcspn(text, "\r");
        append_composed(b, text, (int64_t)size);
        text += size;
        if (!*text) break;
        append(b, "\n", 1);
        text += text[1] == '\n' ? 2 : 1;
    }
}

bool source_decode(const char *path, buffer bytes, const char *encoding, const char *likely,
                   buffer *text) {
    if (!is_text(path, &bytes)) return false;
    bool is_guess = false;
    if (!encoding && !(encoding = encoding_of(path, &bytes, likely, &is_guess)))
        return fail("%s, line %" PRId64 ": is not UTF-8, and its encoding cannot be told; name it "
                    "with --encoding",
                    path, line_at(bytes.at, end_of_utf8(bytes.at)));
    buffer raw = {0};
    if (!convert(path, &bytes, encoding, &raw)) return false;
    release(bytes.at);
    if (is_guess) warn_of_guess(path, raw.at, encoding);

    *text = (buffer){0};
    RESERVE(*text, raw.count + 1);
    append_normalised(text, raw.at + (strncmp(raw.at, "\xef\xbb\xbf", 3) == 0 ? 3 : 0));
    release(raw.at);
    return text->count > 0 || fail("%s: is empty", path);
}

bool source_read(const char *path, const char *encoding, const char *likely, buffer *text) {
    buffer bytes;
    return source_read_bytes(path, &bytes) && source_decode(path, bytes, encoding, likely, text);
}
