#include "gate/plan_metrics.h"

#include "core/memory.h"
#include "gate/line.h"
#include "gate/report.h"

enum { SHOWN_LOSSES = 10, SHOWN_NAMES = 8, SLOWEST_KERNELS = 5 };

/* Named as in a dump's summary. Less is better. */
static const struct {
    const char *key, *words;
    /* These two are for a metric that grows with the inputs. */
    cf_line (*show)(double value);
    const char *unit;
    bool is_recent; /* A baseline from before it was counted lacks it. */
} metrics[] = {
    {"kernels", "kernels", NULL, NULL, false},
    {"casts_standalone", "standalone casts", NULL, NULL, false},
    {"bytes_moved", "bytes moved", cf_line_bytes, "bytes", false},
    {"workspace_bytes", "workspace", cf_line_bytes, "bytes", false},
    {"arithmetic", "arithmetic", cf_line_count, "operations", true},
};

static json_t *plan_of(const json_t *dump) {
    json_t *plan = json_object(), *groups = json_array(), *kernels = cf_tree_at(dump, "kernels");
    for (size_t i = 0; i < CF_COUNT(metrics); i++)
        json_object_set(plan, metrics[i].key,
                        cf_tree_at(cf_tree_at(dump, "summary"), metrics[i].key));
    for (size_t i = 0; i < json_array_size(kernels); i++)
        json_array_append(groups, cf_tree_at(json_array_get(kernels, i), "names"));
    json_object_set_new(plan, "groups", groups);
    return plan;
}

/* Takes them out of `kernels`. */
static json_t *slowest_of(json_t *kernels, double total) {
    json_t *slowest = json_array();
    while (json_array_size(slowest) < SLOWEST_KERNELS && json_array_size(kernels)) {
        size_t worst = 0;
        double seconds = 0;
        for (size_t i = 0; i < json_array_size(kernels); i++) {
            if (cf_tree_number(json_array_get(kernels, i), "seconds") <= seconds) continue;
            worst = i;
            seconds = cf_tree_number(json_array_get(kernels, i), "seconds");
        }
        const json_t *kernel = json_array_get(kernels, worst);
        json_array_append_new(slowest,
                              json_pack("{ss ss sf sf}", "name", cf_tree_text(kernel, "name"),
                                        "kind", cf_tree_text(kernel, "kind"), "seconds", seconds,
                                        "share", seconds / total));
        json_array_remove(kernels, worst);
    }
    return slowest;
}

cf_status cf_plan_metrics_set(json_t *row, const char *dump) {
    json_t *tree = json_loads(dump, 0, NULL);
    cf_status status = cf_tree_put(row, "plan", plan_of(tree));
    if (status == CF_OK && !cf_plan_metrics_check(cf_tree_at(row, "plan")))
        status = cf_tree_no_memory();
    double total = cf_tree_number(tree, "summary.seconds");
    if (status == CF_OK && total > 0)
        status =
            cf_tree_put(row, "slowest_kernels", slowest_of(cf_tree_at(tree, "kernels"), total));
    json_decref(tree);
    return status;
}

static bool is_list_of_names(const json_t *names) {
    for (size_t i = 0; i < json_array_size(names); i++)
        if (!json_is_string(json_array_get(names, i))) return false;
    return json_is_array(names);
}

bool cf_plan_metrics_check(const json_t *plan) {
    for (size_t i = 0; i < CF_COUNT(metrics); i++) {
        const json_t *value = cf_tree_at(plan, metrics[i].key);
        if (!value && metrics[i].is_recent) continue;
        if (!json_is_number(value) || json_number_value(value) < 0)
            return cf_malformed("plan.%s is not a count", metrics[i].key);
    }
    const json_t *groups = cf_tree_at(plan, "groups");
    for (size_t i = 0; i < json_array_size(groups); i++)
        if (!is_list_of_names(json_array_get(groups, i)))
            return cf_malformed("plan.groups[%zu] is not a list of names", i);
    return json_is_array(groups) || cf_malformed("plan.groups is not a list");
}

static const char *name_at(const json_t *names, size_t index) {
    return json_string_value(json_array_get(names, index));
}

/* For each name, the positions of the kernels that do some of its work. */
static json_t *kernels_by_name(const json_t *groups) {
    json_t *index = json_object();
    for (size_t kernel = 0; kernel < json_array_size(groups); kernel++) {
        const json_t *names = json_array_get(groups, kernel);
        for (size_t i = 0; i < json_array_size(names); i++) {
            if (!json_object_get(index, name_at(names, i)))
                json_object_set_new(index, name_at(names, i), json_array());
            json_array_append_new(json_object_get(index, name_at(names, i)),
                                  json_integer((json_int_t)kernel));
        }
    }
    return index;
}

/* Those of `names` that still run, if no one kernel has them all any more; else NULL. */
static json_t *parted_names(const json_t *names, const json_t *kernels_now, size_t kernel_count,
                            size_t *spread) {
    size_t *members = cf_calloc(kernel_count + 1, sizeof *members), most = 0;
    *spread = 0;
    if (!members) return NULL;
    json_t *running = json_array();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const json_t *kernels = json_object_get(kernels_now, name_at(names, i));
        if (kernels) json_array_append(running, json_array_get(names, i));
        for (size_t k = 0; k < json_array_size(kernels); k++) {
            size_t *count = &members[json_integer_value(json_array_get(kernels, k))];
            *spread += *count == 0;
            if (++*count > most) most = *count;
        }
    }
    cf_free(members);
    if (most < json_array_size(running)) return running;
    json_decref(running);
    return NULL;
}

static cf_line list_names(const json_t *names) {
    cf_line text = {""};
    size_t count = json_array_size(names);
    for (size_t i = 0; i < count && i < SHOWN_NAMES; i++)
        cf_line_add(&text, "%s%.200s", i ? ", " : "", name_at(names, i));
    if (count > SHOWN_NAMES) cf_line_add(&text, " and %zu more", count - SHOWN_NAMES);
    return text;
}

static void name_parted_groups(const json_t *groups_before, const json_t *kernels_now,
                               size_t kernel_count, json_t *notes, json_t *lost) {
    for (size_t i = 0; i < json_array_size(groups_before); i++) {
        size_t spread;
        json_t *names =
            parted_names(json_array_get(groups_before, i), kernels_now, kernel_count, &spread);
        if (!names) continue;
        if (json_array_size(lost) < SHOWN_LOSSES)
            cf_tree_note(notes, "no longer fused: %s (1 kernel, now %zu)", list_names(names).text,
                         spread);
        json_array_append_new(lost,
                              json_pack("{so sI}", "nodes", names, "kernels", (json_int_t)spread));
    }
    if (json_array_size(lost) > SHOWN_LOSSES)
        cf_tree_note(notes, "%zu more fusions were lost; --format json lists them all",
                     json_array_size(lost) - SHOWN_LOSSES);
}

/* A node of several ops can come apart by itself, and one that cost nothing can start to run. */
static void name_costlier_nodes(json_t *kernels_before, json_t *kernels_now, json_t *notes) {
    json_t *split = json_array(), *added = json_array(), *kernels;
    const char *name;
    json_object_foreach(kernels_now, name, kernels) {
        size_t before = json_array_size(json_object_get(kernels_before, name));
        if (json_array_size(kernels) > before)
            json_array_append_new(before ? split : added, json_string(name));
    }
    if (json_array_size(split))
        cf_tree_note(notes, "in more kernels than before: %s", list_names(split).text);
    if (json_array_size(added))
        cf_tree_note(notes, "in no kernel before: %s", list_names(added).text);
    json_decref(split);
    json_decref(added);
}

static void name_losses(const json_t *groups_now, const json_t *groups_before, json_t *notes,
                        json_t *lost) {
    json_t *kernels_now = kernels_by_name(groups_now),
           *kernels_before = kernels_by_name(groups_before);
    name_parted_groups(groups_before, kernels_now, json_array_size(groups_now), notes, lost);
    name_costlier_nodes(kernels_before, kernels_now, notes);
    json_decref(kernels_now);
    json_decref(kernels_before);
}

bool cf_plan_metrics_compare(const json_t *now, const json_t *before, bool same_sizes,
                             json_t *notes, json_t *lost) {
    bool worse = false;
    if (json_is_true(cf_tree_at(now, "varies")) || json_is_true(cf_tree_at(before, "varies"))) {
        cf_tree_note(notes,
                     "its work differs from run to run, so bytes and arithmetic are not gated");
        same_sizes = false;
    }
    for (size_t i = 0; i < CF_COUNT(metrics); i++) {
        double is = cf_tree_number(now, metrics[i].key),
               was = cf_tree_number(before, metrics[i].key);
        if (is == was || (metrics[i].show && !same_sizes) || !cf_tree_at(now, metrics[i].key) ||
            !cf_tree_at(before, metrics[i].key))
            continue;
        worse |= is > was;
        if (metrics[i].show)
            cf_tree_note(notes, "%s: %s -> %s (%+.0f %s)", metrics[i].words,
                         metrics[i].show(was).text, metrics[i].show(is).text, is - was,
                         metrics[i].unit);
        else
            cf_tree_note(notes, "%s: %.0f -> %.0f", metrics[i].words, was, is);
    }
    if (worse && notes)
        name_losses(cf_tree_at(now, "groups"), cf_tree_at(before, "groups"), notes, lost);
    return worse;
}
