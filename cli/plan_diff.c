#include "cli/plan_diff.h"

#include "cli/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static bool is(const json_t *object, const char *key, const char *text) {
    return strcmp(text_of(object, key), text) == 0;
}

/* Comparing */

/* A table holds what is to be compared of each entry, by a name that another plan would give it
 * too. Entries of one name are told apart by their order. */
typedef struct {
    json_t *entries, *counts;
} table;

static json_t *add_entry(table *into, const char *name, const json_t *entry,
                         const char *const *keys) {
    json_int_t count = json_integer_value(json_object_get(into->counts, name)) + 1;
    json_object_set_new(into->counts, name, json_integer(count));
    char *unique = count > 1 ? cli_format("%s (%lld)", name, (long long)count) : NULL;
    json_t *facts = cli_need(json_object());
    json_object_set_new(into->entries, unique ? unique : name, facts);
    free(unique);
    for (; *keys; keys++)
        json_object_set(facts, *keys, json_object_get(entry, *keys));
    return facts;
}

static const json_t *planned_node(const json_t *dump, const json_t *id) {
    return json_array_get(json_object_get(dump, "planned"), (size_t)json_integer_value(id));
}

/* A product stays in its kernel whatever joins or leaves its epilogue, so it gives the name. */
static const char *name_of_kernel(const json_t *dump, const json_t *kernel) {
    size_t i;
    const json_t *id;
    json_array_foreach(json_object_get(kernel, "nodes"), i, id) {
        const json_t *node = planned_node(dump, id);
        if (strstr(text_of(node, "op"), "matmul")) return text_of(node, "label");
    }
    return text_of(planned_node(dump, json_object_get(kernel, "root")), "label");
}

static void list_kernels(const json_t *dump, const json_t *kernel, table *into) {
    static const char *const keys[] = {"kind",       "ops",      "reason",     "bytes",
                                       "arithmetic", "executor", "iterations", NULL};
    add_entry(into, name_of_kernel(dump, kernel), kernel, keys);
}

static void list_casts(const json_t *dump, const json_t *cast, table *into) {
    static const char *const keys[] = {"from", "to", "fate", "reason", NULL};
    (void)dump;
    add_entry(into, text_of(cast, "name"), cast, keys);
}

/* Only a product of which a dump says what it became. */
static void list_products(const json_t *dump, const json_t *node, table *into) {
    static const char *const keys[] = {NULL};
    const json_t *floats = json_object_get(node, "in_floats");
    const json_t *became = floats ? floats : json_object_get(node, "removed");
    (void)dump;
    if (became && (is(node, "op", "matmul") || is(node, "op", "conv") ||
                   is(node, "op", "conv_int") || is(node, "op", "attention")))
        json_object_set(add_entry(into, text_of(node, "label"), node, keys), "reason",
                        json_object_get(became, "reason"));
}

static const struct section {
    const char *key, *title, *source;
    void (*list)(const json_t *dump, const json_t *entry, table *into);
} sections[] = {{"kernels", "Kernels", "kernels", list_kernels},
                {"casts", "Casts", "casts", list_casts},
                {"products", "Products", "recorded", list_products}};

static void fill(const struct section *section, const json_t *dump, table *into) {
    size_t i;
    const json_t *entry;
    json_array_foreach(json_object_get(dump, section->source), i, entry)
        section->list(dump, entry, into);
    json_array_foreach(json_object_get(dump, "kernels"), i, entry)
        fill(section, json_object_get(entry, "body"), into);
}

static json_t *entries_of(const struct section *section, const json_t *dump) {
    table all = {cli_need(json_object()), cli_need(json_object())};
    fill(section, dump, &all);
    json_decref(all.counts);
    return all.entries;
}

/* A dump by an earlier release lacks some members, which is no change. */
static json_t *changes_between(const json_t *before, const json_t *after) {
    json_t *changes = cli_need(json_object()), *now;
    const char *key;
    json_object_foreach((json_t *)after, key, now) {
        json_t *then = json_object_get(before, key);
        if (then && !json_equal(then, now))
            json_object_set_new(changes, key, json_pack("{sO sO}", "before", then, "after", now));
    }
    return changes;
}

static json_t *compare_section(const struct section *section, const json_t *before,
                               const json_t *after) {
    json_t *old = entries_of(section, before), *new = entries_of(section, after), *facts;
    json_t *removed = json_object(), *added = json_object(), *changed = json_object();
    const char *name;
    json_object_foreach(old, name, facts) {
        if (!json_object_get(new, name)) json_object_set(removed, name, facts);
    }
    json_object_foreach(new, name, facts) {
        json_t *changes = changes_between(json_object_get(old, name), facts);
        if (!json_object_get(old, name)) json_object_set(added, name, facts);
        if (json_object_size(changes)) json_object_set(changed, name, changes);
        json_decref(changes);
    }
    json_decref(old);
    json_decref(new);
    return cli_need(
        json_pack("{so so so}", "removed", removed, "added", added, "changed", changed));
}

json_t *cli_diff_plans(const json_t *before, const json_t *after) {
    static const char *const wholes[] = {"settings", "summary"};
    json_t *diff =
        cli_need(json_pack("{ss si ss ss}", "format", "castfuse-dump-diff", "version", 1, "before",
                           text_of(before, "title"), "after", text_of(after, "title")));
    for (size_t i = 0; i < CLI_COUNT(wholes); i++)
        json_object_set_new(
            diff, wholes[i],
            changes_between(json_object_get(before, wholes[i]), json_object_get(after, wholes[i])));
    for (size_t i = 0; i < CLI_COUNT(sections); i++)
        json_object_set_new(diff, sections[i].key, compare_section(&sections[i], before, after));
    json_object_set(diff, "note", json_object_get(after, "note"));
    return diff;
}

/* Describing */

static void print_value(FILE *out, const char *key, const json_t *value) {
    size_t i;
    const json_t *item;
    if (json_is_number(value) && strstr(key, "bytes"))
        fputs(cli_bytes(json_number_value(value)).text, out);
    else if (json_is_number(value))
        fprintf(out, "%.0f", json_number_value(value));
    else if (json_is_string(value))
        fputs(cli_printable(json_string_value(value)).text, out);
    json_array_foreach(value, i, item) {
        const char *word = json_string_value(item);
        fprintf(out, "%s%s", i ? " " : "", cli_printable(word ? word : "?").text);
    }
}

static void print_changes(FILE *out, const char *indent, const json_t *changes) {
    const char *key;
    json_t *change;
    json_object_foreach((json_t *)changes, key, change) {
        const json_t *before = json_object_get(change, "before");
        const json_t *after = json_object_get(change, "after");
        fprintf(out, "%s%s: ", indent, key);
        print_value(out, key, before);
        fputs(" -> ", out);
        print_value(out, key, after);
        if (json_number_value(before) > 0 && json_is_number(after))
            fprintf(out, " (%+.1f%%)",
                    100 * (json_number_value(after) / json_number_value(before) - 1));
        fputc('\n', out);
    }
}

static void print_facts(FILE *out, const json_t *facts) {
    const char *key, *separator = ":";
    json_t *value;
    json_object_foreach((json_t *)facts, key, value) {
        fprintf(out, "%s %s ", separator, key);
        print_value(out, key, value);
        separator = ",";
    }
    fputc('\n', out);
}

/* Returns how many entries differ. */
static size_t print_section(FILE *out, const char *title, const json_t *section, bool color) {
    static const char *const kinds[][3] = {
        {"removed", "-", "31"}, {"added", "+", "32"}, {"changed", "~", "33"}};
    size_t counts[CLI_COUNT(kinds)], total = 0;
    for (size_t k = 0; k < CLI_COUNT(kinds); k++)
        total += counts[k] = json_object_size(json_object_get(section, kinds[k][0]));
    if (total)
        fprintf(out, "\n%s: %zu removed, %zu added, %zu changed\n", title, counts[0], counts[1],
                counts[2]);
    for (size_t k = 0; k < CLI_COUNT(kinds); k++) {
        const char *name;
        json_t *entry;
        json_object_foreach(json_object_get(section, kinds[k][0]), name, entry) {
            if (color) fprintf(out, "\033[%sm", kinds[k][2]);
            fprintf(out, "%s %s%s", kinds[k][1], cli_printable(name).text, color ? "\033[0m" : "");
            bool changed = *kinds[k][1] == '~';
            print_facts(out, changed ? NULL : entry);
            if (changed) print_changes(out, "    ", entry);
        }
    }
    return total;
}

char *cli_describe_diff(const json_t *diff, bool color) {
    char *text;
    size_t size, differences = json_object_size(json_object_get(diff, "summary"));
    FILE *out = cli_need(open_memstream(&text, &size));
    fprintf(out, "%s -> %s\n", cli_printable(text_of(diff, "before")).text,
            cli_printable(text_of(diff, "after")).text);
    print_changes(out, "  ", json_object_get(diff, "settings"));
    print_changes(out, "  ", json_object_get(diff, "summary"));
    if (json_object_get(diff, "note"))
        fprintf(out, "  note: %s\n", cli_printable(text_of(diff, "note")).text);
    for (size_t i = 0; i < CLI_COUNT(sections); i++)
        differences +=
            print_section(out, sections[i].title, json_object_get(diff, sections[i].key), color);
    if (!differences) fputs("The plans are the same.\n", out);
    return cli_need(fclose(out) == 0 ? text : NULL);
}
