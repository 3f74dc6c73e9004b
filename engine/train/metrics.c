#include "engine/train/metrics.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "engine/save/output_dir.h"

#define RESULTS_FILE "all_results.json"

/* A log that cannot be written is no reason to lose the run. */
static void write_line(Metrics *metrics, Json *line) {
    if (!metrics->file) return;
    if (fprintf(metrics->file, "%s\n", json_compact(line)) >= 0 && fflush(metrics->file) == 0)
        return;
    log_warning("cannot write " METRICS_FILE ": %s", strerror(errno));
    fclose(metrics->file);
    metrics->file = NULL;
}

bool metrics_open(Metrics *metrics, const Config *config, bool writes, Json *earlier, Error *err) {
    *metrics = (Metrics){json_length(earlier) ? json_copy(earlier) : json_object_new_array(), NULL,
                         config->json};
    if (!writes) return true;
    char *path = path_join(config->output_dir, METRICS_FILE);
    metrics->file = fopen(path, "we");
    bool ok = metrics->file ||
              refuse(err, "cannot write %s (%s): choose another output_dir", path, strerror(errno));
    free(path);
    for (size_t i = 0; i < json_length(metrics->lines); i++)
        write_line(metrics, json_object_array_get_idx(metrics->lines, i));
    return ok;
}

void metrics_add(Metrics *metrics, Json *line, const char *text) {
    json_object_array_add(metrics->lines, line);
    write_line(metrics, line);
    log_result("%s", metrics->as_json ? json_compact(line) : text);
}

void metrics_close(Metrics *metrics) {
    if (metrics->file) fclose(metrics->file);
    json_object_put(metrics->lines);
}

static void print_joints(Json *joints) {
    log_result("%-32s %12s %12s", "Mean absolute error", "model", "hold still");
    json_object_object_foreach(joints, name, errors) {
        Buffer safe = {0};
        buffer_append_printable(&safe, name, strlen(name));
        log_result("  %-30s %12.4g %12.4g", buffer_text(&safe),
                   json_get_number(errors, "error", NAN),
                   json_get_number(errors, "hold_still_error", NAN));
        buffer_free(&safe);
    }
}

void results_print(const Config *config, Json *results) {
    if (config->json) {
        log_result("%s", json_compact(results));
        return;
    }
    json_object_object_foreach(results, key, value) {
        if (strcmp(key, "eval_joints") == 0)
            print_joints(value);
        else if (json_object_is_type(value, json_type_double))
            log_result("%-24s = %.6g", key, json_object_get_double(value));
        else
            log_result("%-24s = %s", key, json_compact(value));
    }
}

void results_print_folder(const Config *config, const char *dir) {
    Json *result = json_object_new_object();
    json_set_string(result, "folder", dir);
    log_result("%s", config->json ? json_compact(result) : dir);
    json_object_put(result);
}

bool results_write(const Config *config, Json *results, bool merge, Error *err) {
    char *path = path_join(config->output_dir, RESULTS_FILE);
    Error ignored;
    Json *all = merge ? json_read_object(path, &ignored) : NULL;
    if (!all) all = json_object_new_object();
    json_object_object_foreach(results, key, value) json_set(all, key, json_object_get(value));
    char *text = xformat("%s\n", json_pretty(all));
    bool ok = dir_create(config->output_dir, err) && file_write(path, text, strlen(text), err);
    free(text);
    json_object_put(all);
    free(path);
    return ok;
}
