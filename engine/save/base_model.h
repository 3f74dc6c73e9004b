/* The pretrained model that a command starts from: its folder, read and checked, but with the
 * weights still on disk. */
#pragma once

#include "base/hub.h"
#include "base/safetensors.h"
#include "data/chat/chat.h"
#include "engine/config/config.h"
#include "models/model.h"

typedef struct {
    char *dir;
    Model *model;
    Tokenizer *tokenizer; /* NULL if the folder has none */
    ChatFormat *chat;     /* NULL if there is no template */
    bool chat_is_chosen;  /* by the user, in place of the model's own */
    Json *generation_config;

    TensorFiles files;    /* empty unless weights were asked for */
    int32_t stored_vocab; /* rows in the files; a template's new markers come after them */
    DType dtype;          /* of the stored weights */
    uint64_t fingerprint; /* of config.json and a sample of each tensor */
} BaseModel;

/* `now` is the date that chat templates see. Free it even on failure. */
bool base_model_open(BaseModel *base, const char *name_or_path, const Config *config, HubNeed need,
                     time_t now, Error *err);
void base_model_free(BaseModel *base);

/* Where a tensor of the model's table is stored; NULL only with random weights. */
const StoredTensor *base_model_tensor(const BaseModel *base, const Param *param);

/* The ids at which generation ends, as a new array: the model's, then the template's turn ends. */
Json *base_model_stop_ids(const BaseModel *base, bool with_turn_ends);
