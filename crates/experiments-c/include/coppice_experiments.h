/* Reads the experiments that `coppice experiment publish` put in shared memory.
 * Link with -lcoppice_experiments_c. See docs/experiments.md.
 *
 * Any number of threads may evaluate through one reader, but refreshing and closing need it alone. The simple way is
 * a reader for each thread. No pointer may be NULL unless its comment says so. */
#ifndef COPPICE_EXPERIMENTS_H
#define COPPICE_EXPERIMENTS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct coppice_reader coppice_reader;

/* UTF-8 with no terminator: print it with "%.*s". `data` may be NULL if `length` is 0. */
typedef struct {
    const char *data;
    size_t length;
} coppice_text;

static inline coppice_text coppice_text_of(const char *string) {
    coppice_text text = {string, strlen(string)};
    return text;
}

/* Give a number in decimal, and truth as "true" or "false". An empty value is a missing one. */
typedef struct {
    coppice_text name;
    coppice_text value;
} coppice_attribute;

enum { COPPICE_BOOLEAN, COPPICE_INTEGER, COPPICE_DOUBLE, COPPICE_STRING, COPPICE_JSON };
enum { COPPICE_FROM_WHITELIST, COPPICE_FROM_EXPERIMENT, COPPICE_FROM_LAUNCH, COPPICE_FROM_DEFAULT };
enum { COPPICE_OK, COPPICE_UNKNOWN_PARAMETER, COPPICE_NOT_UTF8, COPPICE_REJECTED };

/* Its texts point into the image, and last until the reader is next refreshed or closed. */
typedef struct {
    int32_t type;            /* COPPICE_BOOLEAN and so on */
    int32_t source;          /* COPPICE_FROM_WHITELIST and so on */
    int64_t integer;         /* an integer, or a boolean as 0 or 1 */
    double number;           /* a double */
    coppice_text text;       /* a string, or JSON */
    coppice_text layer;      /* these three are empty for a default */
    coppice_text experiment;
    coppice_text group;
    int32_t group_index;     /* from 0, the control; -1 for a default */
    int32_t bucket;          /* 0 to 9999; -1 for a default or a whitelisted unit */
} coppice_answer;

/* NULL on failure, with the reason in `error`: cut to `error_size` and terminated. `error` may be NULL. */
coppice_reader *coppice_reader_open(const char *folder, char *error, size_t error_size);

/* Moves to the live image. Call it before each request: it is one load from memory unless there is a new image.
 * COPPICE_REJECTED means that the live image is unusable and the last good one is kept; `error` is then as above. */
int coppice_reader_refresh(coppice_reader *reader, char *error, size_t error_size);

uint64_t coppice_reader_generation(const coppice_reader *reader);

/* The hash of the commit that was published. It lasts as an answer's texts do. */
coppice_text coppice_reader_revision(const coppice_reader *reader);

/* Takes no lock, makes no system call and allocates nothing. `attributes` may be NULL if there are none.
 * Gives COPPICE_OK and fills `answer`, or else COPPICE_UNKNOWN_PARAMETER or COPPICE_NOT_UTF8. */
int coppice_evaluate(const coppice_reader *reader, coppice_text parameter, const coppice_attribute *attributes,
                     size_t attribute_count, int64_t unix_seconds, coppice_answer *answer);

/* `reader` may be NULL. */
void coppice_reader_close(coppice_reader *reader);

#ifdef __cplusplus
}
#endif

#endif
