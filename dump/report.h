/* Making a report, and reading one. */
#ifndef CF_DUMP_REPORT_H
#define CF_DUMP_REPORT_H

#include "dump/dump.h"
#include "dump/writer.h"

#include <jansson.h>

/* Fields may be added within a version. Removing one, or changing its meaning, needs a new one. */
enum { CF_REPORT_VERSION = 1 };

/* `seconds` has a time for each step, or is NULL. The caller releases the report. */
cf_status cf_report_new(const cf_program *program, const cf_frame *frame, const double *seconds,
                        const cf_dump_options *options, json_t **report);

/* A member of an object. One that is absent reads as "" or 0. */
static inline const char *cf_member_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline double cf_member_number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

/* NULL if the array is empty. */
static inline const json_t *cf_last_of(const json_t *array) {
    return json_array_get(array, json_array_size(array) - 1);
}

/* The entry of "recorded", "planned", "casts" or "kernels" whose "id" this is. NULL if `node` in
 * the options left it out. */
const json_t *cf_report_entry(const json_t *report, const char *list, json_int_t id);

static inline const json_t *cf_report_find(const json_t *report, const char *list,
                                           const json_t *id) {
    return json_is_integer(id) ? cf_report_entry(report, list, json_integer_value(id)) : NULL;
}

/* Writes one format. A failure of `out` need not be returned. */
typedef cf_status cf_renderer(const json_t *report, const cf_dump_options *options, cf_writer *out);
cf_renderer cf_render_text, cf_render_json, cf_render_dot, cf_render_svg, cf_render_html;

/* The HTML page of an array of reports, and of their profile or NULL. */
cf_status cf_write_page(const json_t *reports, const json_t *profile, cf_writer *out);

/* In ASCII and with no "<", so that no name can steer a terminal or end a script element. */
void cf_write_json(cf_writer *out, const json_t *value);

/* "f32[2,3]", of an entry with a dtype and a shape. */
void cf_write_type(cf_writer *out, const json_t *node);

#endif
