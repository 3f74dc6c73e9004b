/* The text around a sample's images, and its tokens. */
#pragma once

#include "data/robot/robot.h"
#include "data/tokenizer/tokenizer.h"

#define IMAGE_TOKEN "<IMG_CONTEXT>"
#define FALLBACK_TOKENIZER "Qwen/Qwen3-1.7B"

enum { TOKEN_SIDE = 28 }; /* in pixels: two patches */
enum { PROMPT_MAX_TASK_BYTES = 16384 };

/* From `backbone_path` if that is not NULL, else eagle/ in the model's folder, else the hub. */
Tokenizer *prompt_tokenizer_load(const char *model_dir, const char *backbone_path, Error *err);

typedef struct {
    char *text;
    int32_t *ids, tokens;
} Prompt;

/* To formalize is to keep only letters, in lower case, numbers, underscores and white space. */
bool prompt_make(Prompt *prompt, const Tokenizer *tokenizer, const char *task, bool formalize,
                 const RobotImageSize *sizes, int32_t images, Error *err);
void prompt_free(Prompt *prompt);
