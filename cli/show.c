#include "cli/show.h"

#include "cli/files.h"
#include "cli/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COLOR_AUTO, COLOR_ALWAYS, COLOR_NEVER };

bool cli_wants_color(int64_t choice, const char *output_path) {
    if (choice != COLOR_AUTO) return choice == COLOR_ALWAYS;
    const char *refusal = getenv("NO_COLOR");
    return cli_is_standard_output(output_path) && cli_is_terminal(STDOUT_FILENO) &&
           !(refusal && *refusal);
}

const char *cli_format_for(const char *path) {
    static const char *const endings[][2] = {
        {".trace.json", "trace"}, {".json", "json"}, {".html", "html"}, {".htm", "html"},
        {".svg", "svg"},          {".dot", "dot"},   {".gv", "dot"}};
    for (size_t i = 0; i < CLI_COUNT(endings); i++)
        if (cli_ends_with(path, endings[i][0])) return endings[i][1];
    return NULL;
}

const char *cli_title_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int cli_show(cf_status status, char *text, const char *output_path) {
    bool ok = cli_ok(status) && cli_write_file(output_path, text, strlen(text));
    cf_free(text);
    return ok ? CLI_SUCCESS : CLI_BAD_INPUT;
}
