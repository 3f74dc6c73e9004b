/* Steps write to two buffers in turn; one that would change nothing writes nothing. */
#include "data/tokenizer/normalizer.h"

#include <string.h>

#include "data/tokenizer/normal_form.h"

/* Steps multiply each other's growth, so a damaged file could otherwise fill the memory. */
enum { MAX_GROWTH = 8 };

static bool read_step(void *stage, const char *type, const Json *json, Error *err) {
    Normalizer *normalizer = stage;
    NormalizerStep *step = &normalizer->steps[normalizer->count++];
    if (strcmp(type, "NFC") == 0) {
        step->kind = NORMALIZE_NFC;
        return true;
    }
    if (strcmp(type, "Prepend") == 0) {
        step->kind = NORMALIZE_PREPEND;
        return step_read_text(json, "prepend", &step->content, err);
    }
    if (strcmp(type, "Replace") == 0) {
        step->kind = NORMALIZE_REPLACE;
        step->pattern = pattern_read(json_get(json, "pattern"), err);
        return step->pattern && step_read_text(json, "content", &step->content, err);
    }
    return stage_refuse_type("NFC, Prepend and Replace", err);
}

bool normalizer_read(Normalizer *normalizer, const Json *definition, Error *err) {
    return stage_read(definition, "normalizer", "normalizers", read_step, normalizer, err);
}

void normalizer_free(Normalizer *normalizer) {
    for (size_t i = 0; i < normalizer->count; i++) pattern_free(normalizer->steps[i].pattern);
}

static void write_replaced(TextWriter *out, Text text, const Spans *matches,
                           const StepText *content) {
    uint32_t at = 0;
    for (size_t i = 0; i < matches->count; i++) {
        text_copy(out, text_slice(text, at, matches->items[i].start));
        at = matches->items[i].end;
        text_put(out, content->bytes, content->length, text_origin(text, at - 1, at));
    }
    text_copy(out, text_slice(text, at, text.length));
}

static bool run_step(const NormalizerStep *step, Text *text, size_t limit,
                     NormalizerScratch *scratch, Error *err) {
    TextWriter *out = &scratch->writers[text->bytes == scratch->writers[0].bytes.items];
    text_restart(out);
    switch (step->kind) {
    case NORMALIZE_NFC:
        if (!nfc_may_change(*text)) return true;
        nfc_write(out, *text);
        break;
    case NORMALIZE_PREPEND:
        text_put(out, step->content.bytes, step->content.length, text_origin(*text, 0, 1));
        text_copy(out, *text);
        break;
    case NORMALIZE_REPLACE:
        if (!pattern_find_all(step->pattern, *text, &scratch->pattern, &scratch->matches, err))
            return false;
        if (!scratch->matches.count) return true;
        write_replaced(out, *text, &scratch->matches, &step->content);
        break;
    }
    *text = text_written(out);
    return out->bytes.count <= limit ||
           refuse(err, "the tokenizer's normalizer makes text over %d times as long", MAX_GROWTH);
}

bool normalize(const Normalizer *normalizer, Text *text, NormalizerScratch *scratch, Error *err) {
    size_t limit =
        (size_t)text->length * MAX_GROWTH + (size_t)STAGE_MAX_STEPS * STEP_MAX_TEXT_BYTES;
    for (size_t i = 0; i < normalizer->count && text->length; i++)
        if (!run_step(&normalizer->steps[i], text, limit, scratch, err)) return false;
    return true;
}

void normalizer_scratch_free(NormalizerScratch *scratch) {
    text_writer_free(&scratch->writers[0]);
    text_writer_free(&scratch->writers[1]);
    free(scratch->matches.items);
    pattern_scratch_free(&scratch->pattern);
}
