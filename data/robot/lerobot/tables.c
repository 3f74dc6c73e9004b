/* Reads the joints and task indices of the episodes in use into memory, one Parquet file a task. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "data/parquet/parquet.h"
#include "data/robot/lerobot/recording.h"

typedef struct {
    Recording *recording;
    const ModalityConfig *config;
    VECTOR(size_t) starts; /* of each run of episodes that share a file, and the end of the last */
} Work;

typedef struct {
    const Recording *recording;
    ParquetFile *file;
    char *path;
    ParquetValues owners, values; /* `owners` is the column episode_index */
    bool has_owners;
} Table;

static bool read_numbers(ParquetValues *out, Table *table, const char *column, int64_t first,
                         int64_t rows, Error *err) {
    if (!parquet_read(table->file, column, first, rows, out, err)) return false;
    if (out->kind == PARQUET_TEXT || out->kind == PARQUET_BYTES)
        return refuse(err, "%s: the column \"%s\" does not hold numbers", table->path, column);
    return out->null_count == 0 ||
           refuse(err, "%s: the column \"%s\" has nulls", table->path, column);
}

static bool read_scalars(ParquetValues *out, Table *table, const char *column, int64_t first,
                         int64_t rows, Error *err) {
    return read_numbers(out, table, column, first, rows, err) &&
           (out->count == rows ||
            refuse(err, "%s: \"%s\" must be one number a row", table->path, column));
}

/* A version 3 file has many episodes. Their rows say whose they are, which holds even when the
 * list's offsets have gone stale through cutting or merging. */
static bool find_rows(Table *table, Episode *episode, Error *err) {
    int64_t rows = parquet_rows(table->file);
    if (table->recording->version == 3) {
        if (!table->has_owners &&
            !read_scalars(&table->owners, table, "episode_index", 0, rows, err))
            return false;
        table->has_owners = true;
        int64_t end = 0;
        rows = 0;
        for (int64_t row = 0; row < table->owners.count; row++) {
            if (parquet_number(&table->owners, row) != (double)episode->index) continue;
            if (rows++ && row != end)
                return refuse(err, "its rows in %s are not together", table->path);
            end = row + 1;
        }
        episode->first_row = end - rows;
    }
    return rows == episode->length ||
           refuse(err,
                  "its length is listed as %" PRId64 " but %s has %" PRId64 " rows of it: "
                  "correct the list, or leave the episode out",
                  episode->length, table->path, rows);
}

static bool copy_slice(float *out, int32_t stride, const Table *table, const Slice *slice,
                       Error *err) {
    const ParquetValues *values = &table->values;
    for (int64_t row = 0; row < values->rows; row++) {
        int64_t start = parquet_row_start(values, row),
                count = parquet_row_start(values, row + 1) - start;
        if (count < slice->end)
            return refuse(err,
                          "%s: \"%s\" has %" PRId64 " values at frame %" PRId64 ", but "
                          "modality.json takes %d to %d",
                          table->path, slice->column, count, row, slice->start, slice->end);
        for (int32_t i = slice->start; i < slice->end; i++) {
            double value = parquet_number(values, start + i);
            if (!(fabs(value) < 1e30))
                return refuse(
                    err, "%s: value %d of \"%s\" is %g at frame %" PRId64 ": leave the episode out",
                    table->path, i, slice->column, value, row);
            out[row * stride + i - slice->start] = (float)value;
        }
    }
    return true;
}

static bool read_joints(float **out, Table *table, const Episode *episode, const Modality *modality,
                        const Slice *slices, Error *err) {
    *out = NEW_ARRAY(float, episode->length * modality->width);
    for (int32_t i = 0; i < modality->count; i++) {
        bool is_read = i > 0 && strcmp(slices[i].column, slices[i - 1].column) == 0;
        if (!is_read && !read_numbers(&table->values, table, slices[i].column, episode->first_row,
                                      episode->length, err))
            return false;
        if (!copy_slice(*out + modality->groups[i].offset, modality->width, table, &slices[i], err))
            return false;
    }
    return true;
}

static bool read_tasks(Table *table, Episode *episode, Error *err) {
    const char *column = table->recording->layout.language;
    if (!column)
        return episode->tasks.count ||
               refuse(err, "it has no tasks, which the language key \"task\" needs");
    if (!read_scalars(&table->values, table, column, episode->first_row, episode->length, err))
        return false;
    episode->row_tasks = NEW_ARRAY(int32_t, episode->length);
    for (int64_t row = 0; row < episode->length; row++) {
        char key[32];
        snprintf(key, sizeof key, "%.17g", parquet_number(&table->values, row));
        episode->row_tasks[row] = (int32_t)json_get_int(table->recording->task_places, key, -1);
        if (episode->row_tasks[row] < 0)
            return refuse(err,
                          "%s: \"%s\" is %s at frame %" PRId64
                          ", and the list of tasks has no such index",
                          table->path, column, key, row);
    }
    return true;
}

static bool read_episode(Table *table, Episode *episode, const ModalityConfig *config, Error *err) {
    const Layout *layout = &table->recording->layout;
    episode->table_path = xstrdup(table->path);
    return find_rows(table, episode, err) &&
           read_joints(&episode->state, table, episode, &config->state, layout->state.items, err) &&
           read_joints(&episode->action, table, episode, &config->action, layout->action.items,
                       err) &&
           read_tasks(table, episode, err);
}

static void read_file(void *context, int64_t run, int thread) {
    (void)thread;
    const Work *work = context;
    Episode *episodes = work->recording->episodes.items;
    Table table = {.recording = work->recording};
    Error err;
    table.path =
        repository_get(work->recording->repository, episodes[work->starts.items[run]].table, &err);
    if (table.path) table.file = parquet_open(table.path, &err);
    for (size_t i = work->starts.items[run]; i < work->starts.items[run + 1]; i++)
        if (episode_is_usable(&episodes[i]) &&
            !(table.file && read_episode(&table, &episodes[i], work->config, &err)))
            episode_add_fault(&episodes[i], &err);
    parquet_values_free(&table.owners);
    parquet_values_free(&table.values);
    if (table.file) parquet_close(table.file);
    free(table.path);
}

void recording_read_tables(Recording *recording, const ModalityConfig *config, ThreadPool *pool) {
    Work work = {.recording = recording, .config = config};
    const char *last = NULL;
    for (size_t i = 0; i < recording->episodes.count; i++) {
        const Episode *episode = &recording->episodes.items[i];
        if (!episode_is_usable(episode) || (last && strcmp(last, episode->table) == 0)) continue;
        vector_push(&work.starts, i);
        last = episode->table;
    }
    vector_push(&work.starts, recording->episodes.count);
    pool_run(pool, (int64_t)work.starts.count - 1, read_file, &work);
    free(work.starts.items);
}
