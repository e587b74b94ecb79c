/* The entry points of profiles, and their formats. */
#include "castfuse/profile.h"

#include "core/cancel.h"
#include "core/error.h"
#include "core/float_mode.h"
#include "core/sized.h"
#include "dump/profile/ranking.h"

#include <string.h>

typedef struct {
    cf_dump_options describing;
    int rows;
    bool is_dump;
} request;

static bool is_format(const request *asked, const char *name) {
    return strcmp(asked->describing.format ? asked->describing.format : "text", name) == 0;
}

static cf_status write_ranked(const cf_timings *timings, const request *asked, cf_writer *out) {
    cf_ranking ranking;
    cf_status status = cf_rank(timings, asked->describing.title, &ranking);
    if (status == CF_OK && !ranking.row_count)
        status = cf_fail(CF_ERR_ARGUMENT,
                         "profile: a typical run computes nothing on this thread; a tensor that "
                         "is already evaluated, or never is, runs no kernel");
    if (status == CF_OK && is_format(asked, "html"))
        status = cf_write_page(ranking.dumps, ranking.profile, out);
    else if (status == CF_OK && is_format(asked, "json"))
        status = cf_render_json(ranking.profile, &asked->describing, out);
    else if (status == CF_OK)
        cf_write_profile_text(ranking.profile, asked->rows, asked->describing.color, out);
    cf_ranking_free(&ranking);
    return status;
}

static cf_status take_profile(cf_status (*run)(void *), void *argument, const request *asked,
                              char **text) {
    const cf_dump_options *options = &asked->describing;
    cf_timings timings;
    cf_writer out = {0};
    cf_watch outer = cf_watch_swap((cf_watch){options->cancelled, options->context});
    cf_status status = cf_take_timings(run, argument, options, &timings);
    cf_watch_swap(outer);
    cf_float_mode saved = cf_float_mode_enter();
    if (status == CF_OK && is_format(asked, "trace") && (timings.event_count || asked->is_dump))
        cf_write_timeline(&timings, !asked->is_dump, &out);
    else if (status == CF_OK)
        status = write_ranked(&timings, asked, &out);
    cf_float_mode_leave(saved);
    cf_timings_free(&timings);
    out.failed |= status != CF_OK;
    *text = cf_writer_finish(&out);
    return *text || status != CF_OK ? status : cf_fail(CF_ERR_MEMORY, "profile: out of memory");
}

cf_status cf_profile_as_dump(cf_status (*run)(void *argument), void *argument,
                             const cf_dump_options *options, char **text) {
    return take_profile(run, argument, &(request){*options, 0, true}, text);
}

cf_status cf_profile(cf_status (*run)(void *argument), void *argument,
                     const cf_profile_options *given, char **text) {
    if (text) *text = NULL;
    if (!run || !text) return cf_fail(CF_ERR_ARGUMENT, "profile: an argument is NULL");
    cf_profile_options options = CF_PROFILE_OPTIONS_INIT;
    if (!cf_read_sized(&options, given, CF_SIZE_THROUGH(cf_profile_options, context)))
        return cf_fail(CF_ERR_ARGUMENT,
                       "profile: the options do not start from CF_PROFILE_OPTIONS_INIT");
    if (!(options.seconds >= 0) || options.rows < 0)
        return cf_fail(CF_ERR_ARGUMENT, "profile: the seconds and the rows must be 0 or more");
    const request asked = {{.size = sizeof asked.describing,
                            .format = options.format,
                            .title = options.title,
                            .profile_seconds = options.seconds,
                            .color = options.color,
                            .cancelled = options.cancelled,
                            .context = options.context},
                           options.rows,
                           false};
    if (!is_format(&asked, "text") && !is_format(&asked, "json") && !is_format(&asked, "html") &&
        !is_format(&asked, "trace"))
        return cf_fail(CF_ERR_ARGUMENT,
                       "profile: there is no format '%.40s'; there are text, json, html, trace",
                       options.format);
    return take_profile(run, argument, &asked, text);
}
