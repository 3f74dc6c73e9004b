/* A word starts as a linked list of symbols. A heap yields the neighbours with the lowest rank,
 * leftmost first, so a word of n bytes takes O(n log n). */
#include "data/tokenizer/bpe.h"

#include <stdio.h>
#include <string.h>

#include "data/tokenizer/byte_level.h"

static const char WORD_MARK[] = "▁"; /* SentencePiece's space */
enum { WORD_MARK_BYTES = sizeof WORD_MARK - 1, NONE = -1 };

struct BpeSymbol {
    int32_t id;
    Span span;
    int32_t previous, next;
    int32_t rank, joined; /* of the merge with the next symbol; the rank is NONE if there is none */
};

static int32_t find(const Bpe *bpe, const char *text, size_t length) {
    int32_t id = vocab_find(bpe->vocab, text, length);
    return id < bpe->size ? id : NO_TOKEN;
}

static bool starts_with_mark(const char *text, size_t length) {
    return length >= WORD_MARK_BYTES && memcmp(text, WORD_MARK, WORD_MARK_BYTES) == 0;
}

static bool ends_with_mark(const char *text, size_t length) {
    return length >= WORD_MARK_BYTES &&
           starts_with_mark(text + length - WORD_MARK_BYTES, WORD_MARK_BYTES);
}

static bool spells_every_byte(const Bpe *bpe) {
    const int32_t *tokens = bpe->byte_level ? bpe->byte_tokens : bpe->fallback_tokens;
    for (int byte = 0; byte < 256; byte++)
        if (tokens[byte] == NO_TOKEN) return false;
    return true;
}

static bool can_cut_before_marks(const Bpe *bpe) {
    const Vocab *vocab = bpe->vocab;
    if (bpe->byte_level || bpe->ignore_merges) return false;
    /* A dropped character would make new neighbours. */
    if (!spells_every_byte(bpe) || find(bpe, WORD_MARK, WORD_MARK_BYTES) == NO_TOKEN) return false;
    for (size_t i = 0; i < bpe->merges.capacity; i++) {
        Pair pair;
        if (pair_map_key_at(&bpe->merges, i, &pair) &&
            starts_with_mark(vocab_text(vocab, pair.second), vocab_length(vocab, pair.second)) &&
            !ends_with_mark(vocab_text(vocab, pair.first), vocab_length(vocab, pair.first)))
            return false;
    }
    return true;
}

static void find_byte_tokens(Bpe *bpe, bool fallback) {
    for (unsigned byte = 0; byte < 256; byte++) {
        char text[8];
        uint32_t character = bpe->byte_level ? byte_level_character((uint8_t)byte) : byte;
        bpe->byte_tokens[byte] = find(bpe, text, utf8_write(character, text));
        snprintf(text, sizeof text, "<0x%02X>", byte);
        bpe->fallback_tokens[byte] = fallback ? find(bpe, text, strlen(text)) : NO_TOKEN;
    }
}

static bool check_options(const Json *model, Error *err) {
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < COUNT_OF(affixes); i++)
        if (*json_get_string(model, affixes[i], ""))
            return refuse(err, "model: \"%s\" is not supported", affixes[i]);
    if (json_get_number(model, "dropout", 0) != 0)
        return refuse(err, "model: \"dropout\" is not supported: set it to null");
    return true;
}

bool bpe_read(Bpe *bpe, const Json *model, const Vocab *vocab, PairMap *merges, bool byte_level,
              Error *err) {
    *bpe = (Bpe){
        .vocab = vocab,
        .size = vocab_size(vocab),
        .merges = *merges,
        .byte_level = byte_level,
        .ignore_merges = json_get_bool(model, "ignore_merges", false),
        .fuse_unknown = json_get_bool(model, "fuse_unk", false),
        .unknown = NO_TOKEN,
        .merges_to_itself = NEW_ARRAY(atomic_bool, vocab_size(vocab)),
    };
    *merges = (PairMap){0};
    const char *unknown = json_get_string(model, "unk_token", NULL);
    if (unknown) bpe->unknown = find(bpe, unknown, strlen(unknown));
    find_byte_tokens(bpe, json_get_bool(model, "byte_fallback", false));
    bpe->cut_before_marks = can_cut_before_marks(bpe);
    if (unknown && bpe->unknown == NO_TOKEN && !spells_every_byte(bpe))
        return refuse(err, "model: the unk_token \"%.80s\" is not in the vocabulary", unknown);
    return check_options(model, err);
}

void bpe_free(Bpe *bpe) {
    pair_map_free(&bpe->merges);
    free((void *)bpe->merges_to_itself);
}

static void add_symbol(BpeScratch *scratch, int32_t id, Span span) {
    int32_t index = (int32_t)scratch->symbols.count++;
    scratch->symbols.items[index] = (BpeSymbol){id, span, index - 1, index + 1, NONE, NO_TOKEN};
}

static bool add_fallback(const Bpe *bpe, Text word, Span span, BpeScratch *scratch) {
    char spelled[4];
    const char *bytes = word.bytes + span.start;
    size_t length = span.end - span.start;
    if (bpe->byte_level) {
        length = utf8_write(byte_level_character((uint8_t)*bytes), spelled);
        bytes = spelled;
    }
    for (size_t i = 0; i < length; i++)
        if (bpe->fallback_tokens[(uint8_t)bytes[i]] == NO_TOKEN) return false;
    for (size_t i = 0; i < length; i++)
        add_symbol(scratch, bpe->fallback_tokens[(uint8_t)bytes[i]], span);
    return true;
}

/* A character with no token becomes its bytes' tokens, else the unknown token, else nothing. As in
 * the reference, an unknown token is held back until the next character that has a token. */
static void split_into_symbols(const Bpe *bpe, Text word, BpeScratch *scratch) {
    scratch->symbols.count = 0;
    vector_reserve(&scratch->symbols, (size_t)word.length * (bpe->byte_level ? 2 : 1));
    Span unknown = {0};
    for (Span span = {0}; span.start < word.length; span.start = span.end) {
        const char *at = word.bytes + span.start;
        uint32_t width = bpe->byte_level ? 1 : utf8_width(*at);
        int32_t id = width == 1 ? bpe->byte_tokens[(uint8_t)*at] : find(bpe, at, width);
        span.end += width;
        if (id == NO_TOKEN && (add_fallback(bpe, word, span, scratch) || bpe->unknown == NO_TOKEN))
            continue;
        if (unknown.end && (id != NO_TOKEN || !bpe->fuse_unknown)) {
            add_symbol(scratch, bpe->unknown, unknown);
            unknown.end = 0;
        }
        if (id != NO_TOKEN)
            add_symbol(scratch, id, span);
        else
            unknown = (Span){unknown.end ? unknown.start : span.start, span.end};
    }
    if (unknown.end) add_symbol(scratch, bpe->unknown, unknown);
}

static void queue_push(BpeScratch *scratch, uint64_t key) {
    uint64_t *heap = scratch->queue.items;
    size_t at = scratch->queue.count++;
    for (; at > 0 && heap[(at - 1) / 2] > key; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = key;
}

static uint64_t queue_pop(BpeScratch *scratch) {
    uint64_t *heap = scratch->queue.items;
    size_t count = --scratch->queue.count, at = 0;
    uint64_t least = heap[0], last = heap[count];
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (last <= heap[child]) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return least;
}

static void offer_merge(const Bpe *bpe, int32_t index, BpeScratch *scratch) {
    BpeSymbol *symbols = scratch->symbols.items, *left = &symbols[index];
    left->rank = NONE;
    if ((size_t)left->next == scratch->symbols.count) return;
    const Pair *merge = pair_map_get(&bpe->merges, (Pair){left->id, symbols[left->next].id});
    if (!merge) return;
    left->rank = merge->first;
    left->joined = merge->second;
    queue_push(scratch, (uint64_t)left->rank << 32 | (uint32_t)index);
}

static void merge_symbols(const Bpe *bpe, BpeScratch *scratch) {
    BpeSymbol *symbols = scratch->symbols.items;
    int32_t count = (int32_t)scratch->symbols.count;
    vector_reserve(&scratch->queue, 2 * (size_t)count + 1); /* a merge pops one and pushes two */
    for (int32_t i = 0; i < count; i++) offer_merge(bpe, i, scratch);
    while (scratch->queue.count) {
        uint64_t key = queue_pop(scratch);
        int32_t index = (int32_t)(uint32_t)key;
        BpeSymbol *left = &symbols[index];
        if (left->rank != (int32_t)(key >> 32)) continue; /* a neighbour has merged since */
        BpeSymbol *right = &symbols[left->next];
        left->id = left->joined;
        left->span.end = (uint32_t)max_i64(left->span.end, right->span.end);
        left->next = right->next;
        right->rank = NONE;
        if (left->next < count) symbols[left->next].previous = index;
        if (left->previous != NONE) offer_merge(bpe, left->previous, scratch);
        offer_merge(bpe, index, scratch);
    }
}

static int32_t find_whole(const Bpe *bpe, Text word, BpeScratch *scratch) {
    if (!bpe->byte_level) return find(bpe, word.bytes, word.length);
    vector_reserve(&scratch->spelling, 2 * (size_t)word.length + 4);
    size_t length = 0;
    for (uint32_t i = 0; i < word.length; i++)
        length += utf8_write(byte_level_character((uint8_t)word.bytes[i]),
                             scratch->spelling.items + length);
    return find(bpe, scratch->spelling.items, length);
}

static void emit(int32_t id, Text word, Span span, Tokens *out) {
    Span origin = text_origin(word, span.start, span.end);
    vector_push(out, (Token){id, origin.start, origin.end});
}

static void encode_part(const Bpe *bpe, Text part, BpeScratch *scratch, Tokens *out) {
    int32_t whole = find_whole(bpe, part, scratch);
    if (whole != NO_TOKEN && (bpe->ignore_merges || bpe->merges_to_itself[whole])) {
        emit(whole, part, (Span){0, part.length}, out);
        return;
    }
    split_into_symbols(bpe, part, scratch);
    merge_symbols(bpe, scratch);
    const BpeSymbol *symbols = scratch->symbols.items;
    int32_t count = (int32_t)scratch->symbols.count;
    for (int32_t i = 0; i < count; i = symbols[i].next)
        emit(symbols[i].id, part, symbols[i].span, out);
    if (count && symbols[0].id == whole && symbols[0].next == count)
        bpe->merges_to_itself[whole] = true;
}

/* SentencePiece-style pipelines hand over whole paragraphs, which merge faster word by word. */
void bpe_encode(const Bpe *bpe, Text word, BpeScratch *scratch, Tokens *out) {
    uint32_t start = 0;
    for (uint32_t at = 1; bpe->cut_before_marks && at < word.length; at++) {
        if (!starts_with_mark(word.bytes + at, word.length - at) || ends_with_mark(word.bytes, at))
            continue;
        encode_part(bpe, text_slice(word, start, at), scratch, out);
        start = at;
    }
    encode_part(bpe, text_slice(word, start, word.length), scratch, out);
}

void bpe_scratch_free(BpeScratch *scratch) {
    free(scratch->symbols.items);
    free(scratch->queue.items);
    free(scratch->spelling.items);
}
