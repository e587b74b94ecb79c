/* Reading and writing whole files. */
#ifndef CF_CLI_FILES_H
#define CF_CLI_FILES_H

#include "cli/fail.h"

typedef struct {
    char *bytes;
    size_t size;
} cli_blob;

/* Reads a file or a pipe. The caller frees the bytes, which have a NUL after them. */
bool cli_read_file(const char *path, cli_blob *blob);
/* The same from a descriptor, into a zeroed blob. A failure only sets errno. */
bool cli_read_all(int file, cli_blob *blob);

/* Fails, and says what the file is, if it is one of those that people often pass by mistake. */
bool cli_is_plausible(cli_blob file);

/* Replaces the file with the parts, end to end: a reader sees the old content or the new, never a
 * mixture. A device or a pipe is written in place. NULL and "-" mean standard output. */
bool cli_write_parts(const char *path, const cli_blob *parts, size_t count);
bool cli_write_file(const char *path, const void *bytes, size_t size);

bool cli_is_standard_output(const char *path);
/* Whether a file descriptor is a terminal that understands escape codes. */
bool cli_is_terminal(int file);
bool cli_is_folder(const char *path);
/* True for a link that leads nowhere too, so that reading it fails and it is not passed over. */
bool cli_exists(const char *path);
bool cli_same_file(const char *a, const char *b);

/* Makes the folder and any parents that it lacks. */
bool cli_make_folder(const char *path);

#endif
