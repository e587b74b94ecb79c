#include "cli/harness/baseline.h"

#include "cli/harness/plan_metrics.h"
#include "cli/harness/report.h"

#include <iconv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool starts_with(cli_blob file, const char *start) {
    return file.size >= strlen(start) && memcmp(file.bytes, start, strlen(start)) == 0;
}

/* PowerShell saves what is redirected as UTF-16. JSON starts with ASCII, so even without a byte
 * order mark one of the first two bytes is then 0. */
static const char *encoding_of(cli_blob file) {
    if (starts_with(file, "\xff\xfe") || starts_with(file, "\xfe\xff")) return "UTF-16";
    if (file.size < 2 || !file.bytes[0] == !file.bytes[1]) return NULL;
    return file.bytes[0] ? "UTF-16LE" : "UTF-16BE";
}

static bool to_utf8(cli_blob file, const char *encoding, cli_blob *text) {
    size_t room = 2 * file.size;
    char *next = text->bytes = cli_alloc(room + 1, 1);
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1) return cli_fail("this system's iconv lacks %s", encoding);
    size_t result = iconv(converter, &file.bytes, &file.size, &next, &room);
    iconv_close(converter);
    text->size = next - text->bytes;
    return result != (size_t)-1 || cli_fail("it starts as UTF-16, but does not go on so");
}

static json_t *parse_utf8(cli_blob text) {
    text = cli_without_bom(text);
    if (!cli_is_plausible(text)) return NULL;
    json_error_t error;
    json_t *report = json_loadb(text.bytes, text.size, JSON_REJECT_DUPLICATES, &error);
    if (report) return report;
    if (strspn(text.bytes, " \t\r\n") == text.size)
        cli_fail("it is empty");
    else if (strstr(text.bytes, "<<<<<<< "))
        cli_fail("it holds the markers of a merge conflict");
    else if (json_error_code(&error) == json_error_premature_end_of_input)
        cli_fail("it is cut off at line %d", error.line);
    else
        cli_fail("it is not JSON: line %d, column %d: %s", error.line, error.column, error.text);
    return NULL;
}

static bool check_row(const json_t *row, json_t *names) {
    const char *name = report_text(row, "name");
    if (!*name) return cli_fail("it has no name");
    if (json_object_get(names, name)) return cli_fail("an earlier row is named '%s' too", name);
    json_object_set_new(names, name, json_true());
    const json_t *plan = report_at(row, "plan");
    if (plan && !plan_metrics_check(plan)) return false;
    measure_rounds rounds;
    bool timed = !plan || report_at(row, "seconds") || report_at(row, "rounds");
    return !timed || report_get_rounds(row, &rounds);
}

static bool check_rows(const json_t *rows) {
    bool ok = json_array_size(rows) > 0 || cli_fail("it is damaged: it has no rows");
    json_t *names = json_object();
    for (size_t i = 0; ok && i < json_array_size(rows); i++)
        ok = check_row(json_array_get(rows, i), names) ||
             cli_fail("it is damaged: rows[%zu]: %s", i, cli_error());
    json_decref(names);
    return ok;
}

static bool check_report(const json_t *report) {
    if (strcmp(report_text(report, "format"), REPORT_FORMAT) != 0)
        return cli_fail("it is JSON, but not a baseline that --save wrote");
    double version = report_number(report, "version");
    if (version > REPORT_VERSION)
        return cli_fail("it has version %g, from a newer castfuse; this one reads version %d",
                        version, REPORT_VERSION);
    if (version != REPORT_VERSION)
        return cli_fail("it is damaged: its \"version\" is not a known number");
    double revision = report_planner_revision(report);
    if (revision < 1 || revision != floor(revision))
        return cli_fail("it is damaged: planner_revision is not a count");
    if (!*report_text(report, "cpu")) return cli_fail("it is damaged: it names no cpu");
    if (report_number(report, "settings.threads") < 1)
        return cli_fail("it is damaged: settings.threads is not a count");
    return check_rows(report_at(report, "rows"));
}

json_t *baseline_parse(cli_blob file) {
    const char *encoding = encoding_of(file);
    cli_blob converted = {0};
    json_t *report = NULL;
    if (!encoding || to_utf8(file, encoding, &converted))
        report = parse_utf8(encoding ? converted : file);
    free(converted.bytes);
    if (!report || check_report(report)) return report;
    json_decref(report);
    return NULL;
}

json_t *baseline_read(const char *path) {
    cli_blob file;
    if (!cli_read_file(path, &file)) return NULL;
    json_t *report = baseline_parse(file);
    if (!report) cli_fail("%s: %s", path, cli_error());
    free(file.bytes);
    return report;
}
