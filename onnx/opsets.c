/* Finding the row for an op in an opset, and listing what has none. */
#include "core/integers.h"
#include "onnx/loader.h"
#include "onnx/schema.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

static const cf_importer *const tables[] = {
#define TABLE(name) cf_##name##_importers,
#include "onnx/ops/tables.def"
#undef TABLE
};

/* In a later opset, a node is read by its op's last row if it has nothing that the row lacks. */
static int latest_version(cf_bytes domain) { return domain.size == 0 ? CF_ONNX_LATEST_OPSET : 1; }

static cf_bytes plain_domain(cf_bytes domain) {
    return cf_bytes_are(domain, "ai.onnx") ? (cf_bytes){0} : domain;
}

void cf_load_opsets(cf_loader *loader, cf_bytes proto, uint32_t field, cf_opsets *opsets) {
    cf_parser *parser = &loader->parser;
    cf_bytes opset;
    for (cf_repeated each = cf_each(parser, proto, field); cf_next_bytes(&each, &opset);) {
        cf_bytes domain = plain_domain(cf_field_bytes(parser, opset, OPSET_DOMAIN));
        int *version = cf_names_find(&opsets->versions, domain);
        if (!version) {
            version = CF_NEW(&parser->scratch, int, 1);
            cf_names_add(&opsets->versions, &parser->scratch, domain, version);
        }
        *version = (int)cf_max64(0, cf_min64(cf_field_int(parser, opset, OPSET_VERSION), INT_MAX));
    }
}

static uint8_t *append(uint8_t *end, cf_bytes bytes) {
    return bytes.size ? mempcpy(end, bytes.at, bytes.size) : end;
}

cf_bytes cf_qualified_name(cf_loader *loader, cf_bytes domain, cf_bytes op, cf_bytes overload) {
    domain = plain_domain(domain);
    if (domain.size == 0 && overload.size == 0) return op;
    uint8_t *start =
        CF_NEW(&loader->parser.scratch, uint8_t, domain.size + op.size + overload.size + 2);
    uint8_t *end = append(start, domain);
    if (domain.size) *end++ = '.';
    end = append(end, op);
    if (overload.size) *end++ = ':';
    return (cf_bytes){start, (size_t)(append(end, overload) - start)};
}

void cf_note_lack(cf_loader *loader, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (cf_names_find(&loader->lacks, cf_bytes_of(text))) return;
    char *kept = cf_copy_text(&loader->parser, &loader->parser.scratch, cf_bytes_of(text));
    cf_names_add(&loader->lacks, &loader->parser.scratch, cf_bytes_of(kept), kept);
    size_t used = strlen(loader->lacking), room = sizeof loader->lacking - used;
    if (strlen(text) + sizeof ", " > room)
        loader->unlisted++;
    else
        snprintf(loader->lacking + used, room, "%s%s", used ? ", " : "", text);
}

/* -1 if the domain is not imported. */
static int version_of(const cf_loader *loader, const cf_opsets *opsets, cf_bytes domain) {
    for (; opsets; opsets = opsets->fallback) {
        const int *version = cf_names_find(&opsets->versions, domain);
        if (version) return *version;
    }
    return domain.size == 0 && loader->ir_version >= 3 ? -1 : 1;
}

/* The latest row that `version` has, or else the op's first. */
static const cf_importer *nearest_row(cf_bytes name, int version) {
    const cf_importer *fitting = NULL, *first = NULL;
    for (size_t i = 0; name.size && i < CF_COUNT(tables); i++)
        for (const cf_importer *row = tables[i]; row->name; row++) {
            if (row->name[0] != (char)name.at[0] || !cf_bytes_are(name, row->name)) continue;
            if (!first || row->since < first->since) first = row;
            if (row->since <= version && (!fitting || row->since > fitting->since)) fitting = row;
        }
    return fitting ? fitting : first;
}

const cf_importer *cf_find_importer(cf_loader *loader, cf_opsets *opsets, cf_bytes domain,
                                    cf_bytes name, cf_onnx_node *node) {
    static const cf_importer no_row;
    domain = plain_domain(domain);
    int version = node->opset = version_of(loader, opsets, domain);
    if (version < 0)
        cf_parse_fail(&loader->parser, CF_ERR_FORMAT, "the model imports no opset of ai.onnx");
    node->newer = version > latest_version(domain);
    const cf_importer *row = cf_names_find(&opsets->rows, name);
    if (row) return row == &no_row ? NULL : row;

    row = nearest_row(name, version);
    bool usable = row && row->since <= version;
    if (!row && node->newer && domain.size == 0)
        cf_note_lack(loader, "%.*s in opset %d (node '%.200s'; the latest opset known is %d)",
                     CF_SHOW(name), version, node->label, CF_ONNX_LATEST_OPSET);
    else if (!row)
        cf_note_lack(loader, "%.*s", CF_SHOW(name));
    else if (!usable)
        cf_note_lack(loader, "%s in opset %d (it starts in %d)", row->name, version, row->since);
    cf_names_add(&opsets->rows, &loader->parser.scratch, name, (void *)(usable ? row : &no_row));
    return usable ? row : NULL;
}

void cf_refuse_misfit(cf_loader *loader, const cf_onnx_node *node, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!node->newer) cf_parse_fail(&loader->parser, CF_ERR_FORMAT, "%s", text);
    cf_parse_fail(&loader->parser, CF_ERR_UNSUPPORTED,
                  "its opset, %d, is later than any known, and in the latest known %s", node->opset,
                  text);
}
