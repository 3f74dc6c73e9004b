#include "data/robot/lerobot/repository.h"

#include <pthread.h>

#include "base/files.h"
#include "base/hub.h"

struct Repository {
    char *dir;
    HubDataset *hub; /* NULL for a folder */
    pthread_mutex_t lock;
    bool hub_failed; /* then the other files do not wait through the same retries */
    Error hub_error;
};

Repository *repository_open(const char *name, Error *err) {
    HubDataset *hub = NULL;
    if (!path_is_dir(name)) {
        hub = hub_dataset_open(name, INFO_FILE, err);
        if (!hub) return NULL;
    }
    Repository *repository = NEW(Repository);
    repository->dir = xstrdup(hub ? hub_dataset_dir(hub) : name);
    repository->hub = hub;
    pthread_mutex_init(&repository->lock, NULL);
    return repository;
}

void repository_close(Repository *repository) {
    if (!repository) return;
    pthread_mutex_destroy(&repository->lock);
    hub_dataset_close(repository->hub);
    free(repository->dir);
    free(repository);
}

const char *repository_dir(const Repository *repository) {
    return repository->dir;
}

static bool fetch(Repository *repository, const char *name, Error *err) {
    pthread_mutex_lock(&repository->lock);
    bool ok =
        !repository->hub_failed && hub_dataset_fetch(repository->hub, name, &repository->hub_error);
    repository->hub_failed = !ok;
    if (!ok) *err = repository->hub_error;
    pthread_mutex_unlock(&repository->lock);
    return ok;
}

char *repository_try(Repository *repository, const char *name, Error *err) {
    bool ok = path_stays_inside(name) ||
              refuse(err, "%s: the path \"%s\" leads outside the data set", repository->dir, name);
    if (!ok || (repository->hub && !fetch(repository, name, err))) return NULL;
    return path_join(repository->dir, name);
}

char *repository_get(Repository *repository, const char *name, Error *err) {
    char *path = repository_try(repository, name, err);
    if (!path || path_is_file(path)) return path;
    error_set(err, EXIT_BAD_INPUT, "%s is missing%s", path,
              repository->hub
                  ? ". To work offline, run `finetune download` with the same episodes first"
                  : "");
    free(path);
    return NULL;
}

void repository_complete(Repository *repository) {
    if (repository->hub && !repository->hub_failed) hub_dataset_keep(repository->hub);
}
