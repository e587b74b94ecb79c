#include "cli/text_file.h"

#include "cli/text.h"

#include <string.h>

static cli_text quoted_for_shell(const char *path) {
    cli_text quoted = cli_print("'%s", *path == '-' ? "./" : "");
    for (; *path; path++)
        cli_append(&quoted, *path == '\'' ? "'\\''" : "%c", *path);
    cli_append(&quoted, "'");
    return quoted;
}

/* PowerShell saves what is redirected as UTF-16. Without a byte order mark, iconv must be told if
 * that is big-endian. */
static void refuse_as_utf16(cli_blob file, const char *path) {
    cli_text name = quoted_for_shell(path);
    cli_fail("it is not UTF-8; if it was saved as UTF-16, this mends it: "
             "iconv -f UTF-16%s -t UTF-8 %s > %s.utf8 && mv %s.utf8 %s",
             file.bytes[0] ? "" : "BE", name.text, name.text, name.text, name.text);
}

char *cli_text_in(cli_blob file, const char *path) {
    if (!cli_is_plausible(file)) return NULL;
    if (strlen(file.bytes) == file.size)
        return file.bytes + (strncmp(file.bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    refuse_as_utf16(file, path);
    return NULL;
}

json_t *cli_json_in(cli_blob file, const char *path) {
    const char *text = cli_text_in(file, path);
    if (!text) return NULL;
    json_error_t error;
    json_t *tree = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    if (tree) return tree;
    if (!text[strspn(text, " \t\r\n")])
        cli_fail("it is empty");
    else if (strstr(text, "<<<<<<< "))
        cli_fail("it holds the markers of a merge conflict");
    else if (json_error_code(&error) == json_error_premature_end_of_input)
        cli_fail("it is cut off at line %d", error.line);
    else
        cli_fail("it is not JSON: line %d, column %d: %s", error.line, error.column, error.text);
    return NULL;
}
