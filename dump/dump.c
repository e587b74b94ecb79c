/* The formats, and where a dump goes: to the caller, or into CASTFUSE_DUMP's folder. */
#include "core/cancel.h"
#include "core/error.h"
#include "core/float_mode.h"
#include "core/memory.h"
#include "core/sized.h"
#include "dump/report.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_PROFILE_SECONDS 0.2
/* Not svg, which would start a process for each plan, and fail where there is no Graphviz. */
#define DEFAULT_FOLDER_FORMATS "text,json,dot,html"
/* A decoder makes a plan for every token, and must not fill the disk with them. */
enum { MOST_FOLDER_DUMPS = 1000 };

typedef struct {
    const char *name;
    cf_renderer *render; /* NULL if there is nothing to show without a profile. */
    const char *ending;  /* Of its file in CASTFUSE_DUMP's folder; NULL if it cannot go there. */
    bool shows_profile;  /* All of it, and not only a time for each kernel. */
} format;

static const format formats[] = {
    {"text", cf_render_text, "txt", false},
    {"json", cf_render_json, "json", false},
    {"trace", NULL, NULL, true},
    {"dot", cf_render_dot, "dot", false},
    {"svg", cf_render_svg, "svg", false},
    {"html", cf_render_html, "html", true},
    {0},
};

static const format *format_named(const char *name) {
    for (const format *f = formats; f->name; f++)
        if (!name || strcmp(f->name, name) == 0) return f;
    cf_fail(CF_ERR_ARGUMENT, "dump: there is no format '%.40s'; there are", name);
    for (const format *f = formats; f->name; f++)
        cf_fail(CF_ERR_ARGUMENT, "%s%s %s", cf_last_error(), f == formats ? "" : ",", f->name);
    return NULL;
}

cf_status cf_dump_read_options(const cf_dump_options *given, cf_dump_options *options) {
    *options = (cf_dump_options)CF_DUMP_OPTIONS_INIT;
    if (!cf_read_sized(options, given, CF_SIZE_THROUGH(cf_dump_options, context)))
        return cf_fail(CF_ERR_ARGUMENT, "dump: the options do not start from CF_DUMP_OPTIONS_INIT");
    const format *chosen = format_named(options->format);
    if (!chosen) return CF_ERR_ARGUMENT;
    if (!chosen->render && !(options->profile_seconds > 0))
        options->profile_seconds = DEFAULT_PROFILE_SECONDS;
    return CF_OK;
}

static cf_status render(const json_t *report, const format *as, const cf_dump_options *options,
                        char **text) {
    cf_writer out = {0};
    cf_status status = as->render(report, options, &out);
    out.failed |= status != CF_OK;
    *text = cf_writer_finish(&out);
    return *text || status != CF_OK ? status : cf_fail(CF_ERR_MEMORY, "dump: out of memory");
}

static cf_status dump_plan(const cf_program *program, const cf_frame *frame,
                           const cf_dump_options *options, char **text) {
    bool profiles = options->profile_seconds > 0;
    double *seconds =
        profiles ? cf_calloc((size_t)program->plan->step_count + 1, sizeof *seconds) : NULL;
    if (profiles && !seconds) return CF_ERR_MEMORY;
    cf_float_mode saved = cf_float_mode_enter();
    json_t *report = NULL;
    cf_watch outer = cf_watch_swap((cf_watch){options->cancelled, options->context});
    cf_status status =
        profiles ? cf_time_steps(program, *frame, options->profile_seconds, seconds) : CF_OK;
    if (status == CF_OK) status = cf_report_new(program, frame, seconds, options, &report);
    if (status == CF_OK) status = render(report, format_named(options->format), options, text);
    cf_watch_swap(outer);
    cf_float_mode_leave(saved);
    json_decref(report);
    cf_free(seconds);
    return status;
}

typedef struct {
    const cf_program *program;
    cf_frame frame;
} bound_program;

static cf_status run_bound(void *argument) {
    const bound_program *bound = argument;
    return cf_program_run(bound->program, &bound->frame);
}

static cf_status dump_with_times(bound_program bound, const cf_dump_options *options, char **text) {
    const format *as = format_named(options->format);
    if (!as->render || (as->shows_profile && bound.program->plan->step_count))
        return cf_profile_as_dump(run_bound, &bound, options, text);
    return dump_plan(bound.program, &bound.frame, options, text);
}

cf_status cf_dump_program(const cf_program *program, const cf_frame *frame,
                          const cf_dump_options *options, char **text) {
    if (!(options->profile_seconds > 0)) return dump_plan(program, frame, options, text);
    const cf_graph *graph = program->plan->recorded;
    cf_arena arena = {0};
    cf_buffer **buffers = CF_NEW(&arena, cf_buffer *, graph->output_count);
    void **outputs = CF_NEW(&arena, void *, graph->output_count);
    bool ready = buffers && outputs;
    for (int i = 0; ready && i < graph->output_count; i++) {
        buffers[i] =
            cf_buffer_new(frame->device, (size_t)cf_node_bytes(&graph->nodes[graph->outputs[i]]));
        ready = buffers[i] != NULL;
        if (ready) outputs[i] = buffers[i]->data;
    }
    bound_program bound = {program, *frame};
    bound.frame.outputs = outputs;
    cf_status status = ready ? dump_with_times(bound, options, text) : CF_ERR_MEMORY;
    for (int i = 0; buffers && i < graph->output_count; i++)
        cf_buffer_release(buffers[i]);
    cf_arena_free(&arena);
    return status;
}

/* A failure shows when the file is opened. */
static void make_parents(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, 0777);
        *slash = '/';
    }
}

/* By way of `draft`, so that whatever watches the folder sees whole files alone. */
static cf_status write_file(const char *path, char *draft, const char *text) {
    make_parents(draft);
    FILE *file = fopen(draft, "we");
    bool written = file && fputs(text, file) >= 0;
    if (file && fclose(file) == 0 && written && rename(draft, path) == 0) return CF_OK;
    cf_status status =
        cf_fail(CF_ERR_IO, "CASTFUSE_DUMP: cannot write %s: %s", path, strerror(errno));
    if (file) unlink(draft);
    return status;
}

static char *path_in(const char *folder, const char *prefix, int number, const format *as) {
    cf_writer path = {0};
    cf_write(&path, "%s/%s-%ld-%04d.%s", folder, prefix, (long)getpid(), number, as->ending);
    return cf_writer_finish(&path);
}

static cf_status write_format(const json_t *report, const format *as,
                              const cf_dump_options *options, const char *folder, int number) {
    char *text;
    CF_TRY(render(report, as, options, &text));
    char *path = path_in(folder, "plan", number, as),
         *draft = path_in(folder, ".draft", number, as);
    cf_status status = path && draft ? write_file(path, draft, text) : CF_ERR_MEMORY;
    cf_free(draft);
    cf_free(path);
    cf_free(text);
    return status;
}

/* Takes the first name off a list with commas. */
static const format *take_folder_format(const char **list) {
    char name[48];
    size_t length = strcspn(*list, ",");
    (void)snprintf(name, sizeof name, "%.*s", (int)length, *list);
    *list += length + ((*list)[length] != '\0');
    const format *found = format_named(name);
    if (found && found->ending) return found;
    cf_fail(CF_ERR_ARGUMENT, "CASTFUSE_DUMP_FORMATS: %s",
            found ? "a trace needs a profile, which only a call or the command takes"
                  : cf_last_error());
    return NULL;
}

cf_status cf_dump_to_folder(const cf_program *program, const cf_frame *frame) {
    static atomic_int written;
    if (atomic_load(&written) >= MOST_FOLDER_DUMPS) return CF_OK;
    int number = atomic_fetch_add(&written, 1) + 1;
    cf_dump_options options = CF_DUMP_OPTIONS_INIT;
    if (number == MOST_FOLDER_DUMPS) options.note = "this is the last plan that this process dumps";
    json_t *report;
    cf_float_mode saved = cf_float_mode_enter();
    cf_status status = cf_report_new(program, frame, NULL, &options, &report);
    const char *list = getenv("CASTFUSE_DUMP_FORMATS");
    if (!list || !*list) list = DEFAULT_FOLDER_FORMATS;
    while (*list && status == CF_OK) {
        const format *as = take_folder_format(&list);
        status = as ? write_format(report, as, &options, frame->device->dump_folder, number)
                    : CF_ERR_ARGUMENT;
    }
    cf_float_mode_leave(saved);
    json_decref(report);
    return status;
}
