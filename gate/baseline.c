#include "gate/baseline.h"

#include "core/memory.h"
#include "gate/plan_metrics.h"
#include "gate/report.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_BYTES = 1 << 30 };

static bool check_row(const json_t *row, json_t *names) {
    const char *name = cf_tree_text(row, "name");
    if (!*name) return cf_malformed("it has no name");
    if (json_object_get(names, name)) return cf_malformed("an earlier row is named '%s' too", name);
    json_object_set_new(names, name, json_true());
    const json_t *plan = cf_tree_at(row, "plan");
    if (plan && !cf_plan_metrics_check(plan)) return false;
    cf_rounds rounds;
    bool timed = !plan || cf_tree_at(row, "seconds") || cf_tree_at(row, "rounds");
    return !timed || cf_row_get_rounds(row, &rounds);
}

static bool check_rows(const json_t *rows) {
    bool ok = json_array_size(rows) > 0 || cf_malformed("it is damaged: it has no rows");
    json_t *names = json_object();
    for (size_t i = 0; ok && i < json_array_size(rows); i++)
        ok = check_row(json_array_get(rows, i), names) ||
             cf_malformed("it is damaged: rows[%zu]: %s", i, cf_last_error());
    json_decref(names);
    return ok;
}

static bool check_report(const json_t *report) {
    if (strcmp(cf_tree_text(report, "format"), REPORT_FORMAT) != 0)
        return cf_malformed("it is JSON, but not a baseline that --save wrote");
    double version = cf_tree_number(report, "version");
    if (version > REPORT_VERSION)
        return cf_malformed("it has version %g, from a newer castfuse; this one reads version %d",
                            version, REPORT_VERSION);
    if (version != REPORT_VERSION)
        return cf_malformed("it is damaged: its \"version\" is not a known number");
    double revision = cf_row_planner_revision(report, NULL);
    if (revision < 1 || revision != floor(revision))
        return cf_malformed("it is damaged: planner_revision is not a count");
    if (!*cf_tree_text(report, "cpu")) return cf_malformed("it is damaged: it names no cpu");
    if (cf_tree_number(report, "settings.threads") < 1)
        return cf_malformed("it is damaged: settings.threads is not a count");
    return check_rows(cf_tree_at(report, "rows"));
}

/* PowerShell saves what is redirected as UTF-16. Without a byte order mark, iconv must be told if
 * that is big-endian. */
static void refuse_as_utf16(const char *bytes, const char *path) {
    cf_line name = cf_line_of("'%s", *path == '-' ? "./" : "");
    for (; *path; path++)
        cf_line_add(&name, *path == '\'' ? "'\\''" : "%c", *path);
    cf_line_add(&name, "'");
    cf_malformed("it is not UTF-8; if it was saved as UTF-16, this mends it: "
                 "iconv -f UTF-16%s -t UTF-8 %s > %s.utf8 && mv %s.utf8 %s",
                 bytes[0] ? "" : "BE", name.text, name.text, name.text, name.text);
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static void refuse_as_no_json(const char *text, const json_error_t *error) {
    if (json_error_code(error) == json_error_out_of_memory)
        cf_tree_no_memory();
    else if (!text[strspn(text, " \t\r\n")])
        cf_malformed("it is empty");
    else if (starts_with(text, "version https://git-lfs"))
        cf_malformed("it is a Git LFS pointer; `git lfs pull` fetches the real file");
    else if (strstr(text, "<<<<<<< "))
        cf_malformed("it holds the markers of a merge conflict");
    else if (*text == '<')
        cf_malformed("it is an HTML page");
    else if (json_error_code(error) == json_error_premature_end_of_input)
        cf_malformed("it is cut off at line %d", error->line);
    else
        cf_malformed("it is not JSON: line %d, column %d: %s", error->line, error->column,
                     error->text);
}

json_t *cf_baseline_parse(const char *bytes, size_t size, const char *path) {
    if (strlen(bytes) != size) {
        if (starts_with(bytes, "PK\x03\x04") || starts_with(bytes, "\x1f\x8b"))
            cf_malformed("it is compressed, with zip or gzip");
        else
            refuse_as_utf16(bytes, path);
        return NULL;
    }
    const char *text = bytes + (starts_with(bytes, "\xef\xbb\xbf") ? 3 : 0);
    json_error_t error;
    json_t *report = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    if (!report) refuse_as_no_json(text, &error);
    if (!report || check_report(report)) return report;
    json_decref(report);
    return NULL;
}

/* To its end, since it may be a pipe. The bytes get a NUL after them. */
static cf_status read_all(FILE *file, char **bytes, size_t *size) {
    size_t room = 0;
    do {
        if (*size > MOST_BYTES) return cf_fail(CF_ERR_LIMIT, "it is larger than 1 GiB");
        CF_TRY(cf_reserve(bytes, &room, *size + BUFSIZ + 1, 1));
        *size += fread(*bytes + *size, 1, BUFSIZ, file);
        if (ferror(file)) return cf_fail(CF_ERR_IO, "it cannot be read: %s", strerror(errno));
    } while (!feof(file));
    (*bytes)[*size] = '\0';
    return CF_OK;
}

json_t *cf_baseline_read(const char *path) {
    FILE *file = fopen(path, "re");
    if (!file) {
        cf_fail(CF_ERR_IO, "cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    char *bytes = NULL;
    size_t size = 0;
    json_t *report =
        read_all(file, &bytes, &size) == CF_OK ? cf_baseline_parse(bytes, size, path) : NULL;
    if (!report) cf_fail(cf_last_status(), "%s: %s", path, cf_last_error());
    fclose(file);
    cf_free(bytes);
    return report;
}

cf_status cf_baseline_check_target(const char *path) {
    struct stat old;
    if (stat(path, &old) != 0 || !S_ISREG(old.st_mode) || !old.st_size) return CF_OK;
    json_t *report = cf_baseline_read(path);
    if (!report)
        return cf_fail(cf_last_status(), "%s; it was left as it is, so remove it to save there",
                       cf_last_error());
    json_decref(report);
    return CF_OK;
}

/* Closes the file, which may be NULL. A failure keeps its errno. */
static bool write_and_close(FILE *file, const char *text, bool syncs) {
    if (!file) return false;
    bool ok = fputs(text, file) >= 0 && fflush(file) == 0 && (!syncs || fsync(fileno(file)) == 0);
    int cause = errno;
    if (fclose(file) != 0 && ok) return false;
    errno = cause;
    return ok;
}

static bool write_and_rename(const char *path, const struct stat *old, const char *text) {
    static atomic_uint drafts;
    const char *slash = strrchr(path, '/');
    cf_line draft = cf_line_of("%.*s.castfuse-%ld-%u", slash ? (int)(slash + 1 - path) : 0, path,
                               (long)getpid(), atomic_fetch_add(&drafts, 1));
    FILE *file = fopen(draft.text, "wxe");
    if (!file) return false;
    if (old) (void)fchmod(fileno(file), old->st_mode & 0777); /* Some file systems have no modes. */
    bool ok = write_and_close(file, text, true) && rename(draft.text, path) == 0;
    int cause = errno;
    if (!ok) unlink(draft.text);
    errno = cause;
    return ok;
}

static bool replace(const char *path, const char *text) {
    struct stat old;
    if (stat(path, &old) != 0) return write_and_rename(path, NULL, text);
    if (!S_ISREG(old.st_mode)) return write_and_close(fopen(path, "ae"), text, false);
    /* A symbolic link stays one, and a read-only file stays as it is. */
    char *target = access(path, W_OK) == 0 ? realpath(path, NULL) : NULL;
    bool ok = target && write_and_rename(target, &old, text);
    free(target);
    return ok;
}

cf_status cf_baseline_write(const char *path, const char *text) {
    return replace(path, text) ? CF_OK
                               : cf_fail(CF_ERR_IO, "cannot write %s: %s", path, strerror(errno));
}

bool cf_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
