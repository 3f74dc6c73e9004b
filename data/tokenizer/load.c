/* Builds the pipeline from a folder's files, and takes it apart. */
#include <string.h>

#include "data/tokenizer/definition.h"
#include "data/tokenizer/pipeline.h"
#include "data/tokenizer/special_tokens.h"

static bool read_stages(Tokenizer *t, Definition *definition, Error *err) {
    const Json *json = definition->json;
    return normalizer_read(&t->normalizer, json, err) &&
           pre_tokenizer_read(&t->pre_tokenizer, json, err) &&
           decoder_read(&t->decoder, json, err) &&
           bpe_read(&t->model, json_get(json, "model"), &t->vocab, &definition->merges,
                    t->pre_tokenizer.byte_level, err);
}

static bool index_added_tokens(Tokenizer *t, Error *err) {
    NormalizerScratch scratch = {0};
    bool ok = true;
    for (int32_t id = 0; ok && id < vocab_size(&t->vocab); id++) {
        unsigned flags = vocab_flags(&t->vocab, id);
        if (!(flags & TOKEN_ADDED)) continue;
        Text text;
        ok = pipeline_token_text(t, id, &scratch, &text, err);
        if (ok) trie_insert(flags & TOKEN_NORMALIZED ? &t->normalized_added : &t->added, text, id);
    }
    normalizer_scratch_free(&scratch);
    return ok;
}

static void add_role_if_asked(const Tokenizer *t, const char *setting, const char *role,
                              Ids *side) {
    const char *text = tokenizer_role(t, role);
    if (text && *text && json_get_bool(t->folder.config, setting, false))
        vector_push(side, tokenizer_find(t, text));
}

/* Beside a tokenizer.json, transformers 5 ignores add_bos_token and add_eos_token. */
static bool read_post_processor(Tokenizer *t, const Json *definition, Error *err) {
    if (folder_file(&t->folder, DEFINITION_FILE))
        return post_processor_read(&t->post_processor, definition, vocab_size(&t->vocab), err);
    add_role_if_asked(t, "add_bos_token", "bos_token", &t->post_processor.before);
    add_role_if_asked(t, "add_eos_token", "eos_token", &t->post_processor.after);
    return true;
}

static bool build(Tokenizer *t, Definition *definition, Error *err) {
    const Folder *folder = &t->folder;
    if (!definition_read(definition, &t->vocab, folder, err)) return false;
    t->added_tokens_at = definition->added_tokens_at;
    const TokenizerClass *class = tokenizer_class_apply(folder, definition->json, err);
    if (!class) return false;
    if (!read_stages(t, definition, err)) return folder_blame(folder, DEFINITION_FILE, err);
    if (!special_tokens_read(folder, definition->json, class, &t->vocab, t->roles, err))
        return false;
    return (index_added_tokens(t, err) && read_post_processor(t, definition->json, err)) ||
           folder_blame(folder, DEFINITION_FILE, err);
}

Tokenizer *tokenizer_load(const char *dir, Error *err) {
    Tokenizer *tokenizer = NEW(Tokenizer);
    tokenizer->roles = json_object_new_object();
    Definition definition = {0};
    bool ok = folder_read(&tokenizer->folder, dir, err) && build(tokenizer, &definition, err);
    definition_free(&definition);
    if (ok) return tokenizer;
    tokenizer_free(tokenizer);
    return NULL;
}

void tokenizer_free(Tokenizer *tokenizer) {
    if (!tokenizer) return;
    vocab_free(&tokenizer->vocab);
    json_object_put(tokenizer->roles);
    trie_free(&tokenizer->added);
    trie_free(&tokenizer->normalized_added);
    normalizer_free(&tokenizer->normalizer);
    pre_tokenizer_free(&tokenizer->pre_tokenizer);
    bpe_free(&tokenizer->model);
    post_processor_free(&tokenizer->post_processor);
    folder_free(&tokenizer->folder);
    free(tokenizer);
}
