#include "cli/harness/baseline.h"

#include "cli/harness/plan_metrics.h"
#include "cli/harness/report.h"
#include "cli/text_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

json_t *baseline_parse(cli_blob file, const char *path) {
    json_t *report = cli_json_in(file, path);
    if (!report || check_report(report)) return report;
    json_decref(report);
    return NULL;
}

json_t *baseline_read(const char *path) {
    cli_blob file;
    if (!cli_read_file(path, &file)) return NULL;
    json_t *report = baseline_parse(file, path);
    if (!report) cli_fail("%s: %s", path, cli_error());
    free(file.bytes);
    return report;
}
