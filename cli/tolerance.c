#include "cli/tolerance.h"

#include "cli/text.h"
#include "cli/text_file.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const cli_option options[] = {
    {"rtol", 0, "NUMBER", cli_as_number, offsetof(cli_tolerance, rtol),
     "A float may be off by atol + rtol * |expected|. Default: 1e-3, as in ONNX's tests."},
    {"atol", 0, "NUMBER", cli_as_number, offsetof(cli_tolerance, atol), "Default: 1e-7."},
    {"exact", 0, NULL, cli_as_flag, offsetof(cli_tolerance, exact),
     "Require every bit, a NaN's aside."},
    {"cosine", 0, "FLOOR", cli_as_number, offsetof(cli_tolerance, cosine),
     "Require only this cosine similarity, and a norm within 5%."},
    {0},
};

cli_group cli_tolerance_group(cli_tolerance *tolerance) {
    *tolerance = (cli_tolerance){false, -1, -1, -1};
    return (cli_group){"Tolerance", options, tolerance};
}

/* ONNX's own tests state theirs in data.json, among other things. */
static bool parse_data_json(cli_blob file, const char *path, cli_tolerance *tolerance) {
    json_t *data = cli_json_in(file, path), *value;
    bool ok =
        data && (json_is_object(data) ||
                 cli_fail("it should be an object, such as {\"rtol\": 1e-3, \"atol\": 1e-7}"));
    const char *key;
    json_object_foreach(data, key, value) {
        bool relative = strcasecmp(key, "rtol") == 0;
        if (!relative && strcasecmp(key, "atol") != 0) continue;
        if (!json_is_number(value) || json_number_value(value) < 0)
            ok = cli_fail("\"%s\" should be a number, 0 or more, with no quotes around it", key);
        *(relative ? &tolerance->rtol : &tolerance->atol) = json_number_value(value);
    }
    json_decref(data);
    return ok;
}

/* Whether the line's first word is that of a rule, whatever punctuation stands around it. */
static bool starts_as_rule(const char *line) {
    static const char *const words[] = {"exact", "close", "cosine"};
    while (*line && !isalnum((unsigned char)*line))
        line++;
    for (size_t i = 0; i < CLI_COUNT(words); i++) {
        size_t length = strlen(words[i]);
        if (strncasecmp(line, words[i], length) == 0 && !isalpha((unsigned char)line[length]))
            return true;
    }
    return false;
}

static bool parse_figure(const char *word, double *figure) {
    return cli_as_number(NULL, word, figure) ||
           cli_fail("'%s' is not a number of 0 or more, with a point for its decimals", word);
}

static bool parse_rule(const char *line, cli_tolerance *tolerance) {
    char words[3][64], more;
    int count = sscanf(line, "%63s %63s %63s %c", words[0], words[1], words[2], &more);
    if (count == 1 && strcasecmp(words[0], "exact") == 0) return tolerance->exact = true;
    if (count == 1 && strcasecmp(words[0], "close") == 0) return true;
    if (count == 3 && strcasecmp(words[0], "close") == 0)
        return parse_figure(words[1], &tolerance->rtol) && parse_figure(words[2], &tolerance->atol);
    if (count == 2 && strcasecmp(words[0], "cosine") == 0)
        return parse_figure(words[1], &tolerance->cosine) &&
               (tolerance->cosine <= 1 || cli_fail("no cosine is above 1"));
    return cli_fail("a rule is `exact`, `close RTOL ATOL` or `cosine FLOOR`, alone on its line");
}

/* castfuse's cases state theirs on the first line of about.txt. A file of prose states none, but
 * one whose rule has slipped below a title must not pass for that. */
static bool parse_about_txt(cli_blob file, const char *path, cli_tolerance *tolerance) {
    char *rest = cli_text_in(file, path);
    if (!rest) return false;
    rest += strspn(rest, " \t\r\n");
    const char *line = strsep(&rest, "\r\n");
    if (starts_as_rule(line))
        return parse_rule(line, tolerance) || cli_fail("'%.200s': %s", line, cli_error());
    while ((line = strsep(&rest, "\r\n")))
        if (parse_rule(line, &(cli_tolerance){0}))
            return cli_fail("the rule '%.200s' must be the first line", line);
    return true;
}

static bool read_stated(const char *folder, const char *name,
                        bool (*parse)(cli_blob, const char *, cli_tolerance *),
                        cli_tolerance *tolerance) {
    cli_text path = cli_join_path(folder, name);
    cli_blob file;
    if (!cli_exists(path.text)) return true;
    if (!cli_read_file(path.text, &file)) return false;
    bool ok = parse(file, path.text, tolerance) ||
              cli_fail("cannot take a tolerance from %s: %s", path.text, cli_error());
    free(file.bytes);
    return ok;
}

bool cli_settle_tolerance(cli_tolerance *tolerance, const char *folder) {
    int rules = tolerance->exact + (tolerance->cosine >= 0) +
                (tolerance->rtol >= 0 || tolerance->atol >= 0);
    if (rules > 1) return cli_fail("choose one of --exact, --cosine, and --rtol with --atol");
    if (rules == 0 && folder &&
        !(read_stated(folder, "data.json", parse_data_json, tolerance) &&
          read_stated(folder, "about.txt", parse_about_txt, tolerance)))
        return false;
    if (tolerance->rtol < 0) tolerance->rtol = 1e-3;
    if (tolerance->atol < 0) tolerance->atol = 1e-7;
    return true;
}
