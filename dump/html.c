/* The HTML format: the files of dump/page/, with the report and its picture as JSON between them.
 * The page lays itself out, so it needs neither Graphviz nor a network. */
#include "core/error.h"
#include "dump/picture.h"

/* The build makes these from the files. */
extern const unsigned char cf_page_html[], cf_page_css[], cf_page_js[];

static void write_data(cf_writer *out, const char *id, const json_t *value) {
    cf_write(out, "<script type=\"application/json\" id=\"%s\">", id);
    cf_write_json(out, value);
    cf_write(out, "</script>\n");
}

cf_status cf_render_html(const json_t *report, const cf_dump_options *options, cf_writer *out) {
    (void)options;
    json_t *picture = cf_picture_new(report);
    if (!picture) return cf_fail(CF_ERR_MEMORY, "dump: out of memory");
    cf_write(out, "%s<style>\n%s</style>\n", (const char *)cf_page_html, (const char *)cf_page_css);
    write_data(out, "report", report);
    write_data(out, "picture", picture);
    cf_write(out, "<script>\n%s</script>\n", (const char *)cf_page_js);
    json_decref(picture);
    return CF_OK;
}
