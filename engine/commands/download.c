#include "base/hub.h"
#include "base/log.h"
#include "engine/commands/commands.h"

bool command_download(const Config *config, const Cluster *cluster, Error *err) {
    if (!config->model_name_or_path)
        return refuse(err, "model_name_or_path is not set: name a hub id");
    char *dir = hub_resolve_model(config->model_name_or_path, config->model_revision,
                                  config->random_weights ? HUB_TOKENIZER : HUB_WEIGHTS, err);
    bool ok = cluster_agree(cluster, dir != NULL, err);
    if (ok) log_result("%s", dir);
    free(dir);
    return ok;
}
