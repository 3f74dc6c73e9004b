#include "data/robot/prompt.h"

#include <string.h>
#include <utf8proc.h>

#include "base/files.h"
#include "base/hub.h"
#include "data/tokenizer/unicode.h"

/* ---- The tokenizer ---- */

/* Eagle's tokenizer is Qwen3's with these appended. */
enum { FIRST_EAGLE_ID = 151669 };
static const char *const eagle_tokens[] = {IMAGE_TOKEN, "<img>",      "</img>",     "<box>",
                                           "</box>",    "<quad>",     "</quad>",    "<ref>",
                                           "</ref>",    "<interval>", "</interval>"};

static bool add_eagle_tokens(Tokenizer *tokenizer) {
    if (tokenizer_find(tokenizer, IMAGE_TOKEN) < 0 && tokenizer_size(tokenizer) == FIRST_EAGLE_ID)
        for (size_t i = 0; i < COUNT_OF(eagle_tokens); i++)
            tokenizer_add_special(tokenizer, eagle_tokens[i]);
    static const char *const needed[] = {IMAGE_TOKEN, "<img>", "</img>", "<|im_start|>",
                                         "<|im_end|>"};
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        int32_t id = tokenizer_find(tokenizer, needed[i]);
        if (id < 0 || !tokenizer_is_added(tokenizer, id)) return false;
    }
    return true;
}

static char *find_tokenizer(const char *model_dir, const char *backbone_path, Error *err) {
    if (backbone_path) return hub_resolve_model(backbone_path, NULL, HUB_TOKENIZER, err);
    char *dir = path_join(model_dir, "eagle");
    if (tokenizer_exists(dir)) return dir;
    free(dir);
    dir = hub_resolve_model(FALLBACK_TOKENIZER, NULL, HUB_TOKENIZER, err);
    if (!dir)
        error_prepend(
            err,
            "%s has no tokenizer in eagle/ and no backbone_path names one, so Qwen3's is needed",
            model_dir);
    return dir;
}

Tokenizer *prompt_tokenizer_load(const char *model_dir, const char *backbone_path, Error *err) {
    char *dir = find_tokenizer(model_dir, backbone_path, err);
    Tokenizer *tokenizer = dir ? tokenizer_load(dir, err) : NULL;
    if (tokenizer && !add_eagle_tokens(tokenizer)) {
        error_set(err, EXIT_BAD_INPUT,
                  "%s: the tokenizer is neither Eagle's, which has " IMAGE_TOKEN ", nor Qwen3's, "
                  "which has %d tokens: set backbone_path to a folder with one of them",
                  dir, FIRST_EAGLE_ID);
        tokenizer_free(tokenizer);
        tokenizer = NULL;
    }
    free(dir);
    return tokenizer;
}

/* ---- The task, as Python's str.lower() and the pattern [^\w\s] leave it ---- */

static bool has_category(uint32_t character, const char *categories) {
    const char *name = utf8proc_category_string((utf8proc_int32_t)character);
    return strstr(categories, name) != NULL;
}

static bool is_kept(uint32_t character) {
    return character == '_' || has_category(character, "Lu Ll Lt Lm Lo Nd Nl No") ||
           unicode_is_space(character) || (character >= 0x1c && character <= 0x1f);
}

/* Whether the nearest character in that direction, marks and apostrophes aside, has a case. */
static bool is_beside_letter(const char *text, uint32_t at, bool forward) {
    while (forward || at > 0) {
        at = forward ? at + utf8_width(text[at]) : utf8_start(text, at - 1);
        uint32_t character = utf8_read(text + at);
        bool is_ignored = has_category(character, "Mn Me Cf Lm Sk") || character == '\'' ||
                          character == '.' || character == ':' || character == 0xb7 ||
                          character == 0x2019;
        if (!is_ignored) return has_category(character, "Lu Ll Lt");
    }
    return false;
}

static void append_formalized(Buffer *out, const char *task) {
    enum { CAPITAL_SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };
    for (uint32_t at = 0; task[at]; at += utf8_width(task[at])) {
        uint32_t character = utf8_read(task + at);
        bool ends_word = character == CAPITAL_SIGMA && is_beside_letter(task, at, false) &&
                         !is_beside_letter(task, at, true);
        character =
            ends_word ? FINAL_SIGMA : (uint32_t)utf8proc_tolower((utf8proc_int32_t)character);
        char encoded[4];
        if (is_kept(character)) buffer_append(out, encoded, utf8_write(character, encoded));
    }
}

/* ---- Prompts ---- */

/* Each image's run of tokens is encoded as one, and multiplied here. */
static bool expand_images(Prompt *prompt, const Tokens *tokens, int32_t image_token,
                          const RobotImageSize *sizes, int32_t images) {
    VECTOR(int32_t) ids = {0};
    int32_t image = 0;
    for (size_t i = 0; i < tokens->count; i++) {
        int32_t id = tokens->items[i].id, copies = 1;
        if (id == image_token && image++ < images)
            copies = sizes[image - 1].height / TOKEN_SIDE * (sizes[image - 1].width / TOKEN_SIDE);
        while (copies--) vector_push(&ids, id);
    }
    prompt->ids = ids.items;
    prompt->tokens = (int32_t)ids.count;
    return image == images;
}

bool prompt_make(Prompt *prompt, const Tokenizer *tokenizer, const char *task, bool formalize,
                 const RobotImageSize *sizes, int32_t images, Error *err) {
    size_t length = strlen(task);
    if (length > PROMPT_MAX_TASK_BYTES)
        return refuse(err, "a task is over the limit of %d bytes", PROMPT_MAX_TASK_BYTES);
    if (utf8_valid_prefix(task, length) != length) return refuse(err, "a task is not UTF-8 text");
    Buffer text = {0};
    (formalize ? append_formalized : buffer_puts)(&text, task);
    prompt->text = xstrdup(buffer_text(&text));

    buffer_free(&text);
    buffer_printf(
        &text, "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n<|im_start|>user\n%s",
        prompt->text);
    for (int32_t i = 0; i < images; i++)
        buffer_printf(&text, "<image %d><img>" IMAGE_TOKEN "</img>", i + 1);
    buffer_puts(&text, "<|im_end|>\n");

    Tokens tokens = {0};
    bool ok =
        tokenizer_encode(tokenizer, text.data, text.length, false, &tokens, err) &&
        (expand_images(prompt, &tokens, tokenizer_find(tokenizer, IMAGE_TOKEN), sizes, images) ||
         refuse(err, "the task \"%s\" contains " IMAGE_TOKEN ", which stands for an image", task));
    free(tokens.items);
    buffer_free(&text);
    return ok;
}

void prompt_free(Prompt *prompt) {
    free(prompt->text);
    free(prompt->ids);
}
