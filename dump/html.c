/* The HTML format: the files of dump/page/, with the reports and their pictures as JSON between
 * them. The page lays itself out, so it needs neither Graphviz nor a network. */
#include "core/error.h"
#include "dump/picture.h"

/* The build makes these from the files. */
extern const unsigned char cf_page_html[], cf_page_css[], cf_page_js[], cf_profile_js[];

static cf_status write_plan(cf_writer *out, const json_t *report) {
    json_t *picture = cf_picture_new(report);
    if (!picture) return cf_fail(CF_ERR_MEMORY, "dump: out of memory");
    cf_write(out, "{\"report\": ");
    cf_write_json(out, report);
    cf_write(out, ",\n\"picture\": ");
    cf_write_json(out, picture);
    cf_write(out, "}");
    json_decref(picture);
    return CF_OK;
}

cf_status cf_write_page(const json_t *reports, const json_t *profile, cf_writer *out) {
    cf_write(out, "%s<style>\n%s</style>\n", (const char *)cf_page_html, (const char *)cf_page_css);
    cf_write(out, "<script type=\"application/json\" id=\"plans\">[");
    for (size_t i = 0; i < json_array_size(reports); i++) {
        if (i) cf_write(out, ",\n");
        CF_TRY(write_plan(out, json_array_get(reports, i)));
    }
    cf_write(out, "]</script>\n<script type=\"application/json\" id=\"profile\">");
    cf_write_json(out, profile ? profile : json_null());
    cf_write(out, "</script>\n<script>\n%s\n%s\nstart();\n</script>\n", (const char *)cf_page_js,
             (const char *)cf_profile_js);
    return CF_OK;
}

cf_status cf_render_html(const json_t *report, const cf_dump_options *options, cf_writer *out) {
    (void)options;
    json_t *reports = json_pack("[O]", report);
    cf_status status =
        reports ? cf_write_page(reports, NULL, out) : cf_fail(CF_ERR_MEMORY, "dump: out of memory");
    json_decref(reports);
    return status;
}
