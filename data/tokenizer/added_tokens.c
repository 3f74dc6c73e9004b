/* A trie walk from each byte that can start a token, then the token's rules about its neighbours.
 */
#include "data/tokenizer/added_tokens.h"

void trie_insert(TokenTrie *trie, Text text, int32_t id) {
    int32_t node = 0;
    for (uint32_t at = 0; at < text.length; at++) {
        Pair key = {node, (uint8_t)text.bytes[at]};
        const Pair *known = pair_map_get(&trie->edges, key);
        Pair edge = known ? *known : (Pair){(int32_t)trie->edges.count + 1, NO_TOKEN};
        if (at == 0) trie->first_bytes[key.second] = true;
        if (at + 1 == text.length) edge.second = id;
        pair_map_set(&trie->edges, key, edge);
        node = edge.first;
    }
}

void trie_free(TokenTrie *trie) {
    pair_map_free(&trie->edges);
}

static int32_t longest_at(const TokenTrie *trie, Text text, Span *span) {
    int32_t id = NO_TOKEN, node = 0;
    for (uint32_t at = span->start; at < text.length; at++) {
        const Pair *edge = pair_map_get(&trie->edges, (Pair){node, (uint8_t)text.bytes[at]});
        if (!edge) break;
        node = edge->first;
        if (edge->second == NO_TOKEN) continue;
        id = edge->second;
        span->end = at + 1;
    }
    return id;
}

static uint32_t character_before(Text text, uint32_t at) {
    return utf8_read(text.bytes + utf8_start(text.bytes, at - 1));
}

static bool touches_word(Text text, Span span) {
    return (span.start && unicode_properties(character_before(text, span.start)) & UNICODE_WORD) ||
           (span.end < text.length &&
            unicode_properties(utf8_read(text.bytes + span.end)) & UNICODE_WORD);
}

static uint32_t start_of_spaces(const AddedTokenSearch *search, uint32_t at) {
    while (at > search->taken && unicode_is_space(character_before(search->text, at)))
        at = utf8_start(search->text.bytes, at - 1);
    return at > search->taken ? at : search->taken;
}

static uint32_t end_of_spaces(AddedTokenSearch *search, uint32_t at) {
    Text text = search->text;
    if (at < search->spaces_end) return search->spaces_end;
    while (at < text.length && unicode_is_space(utf8_read(text.bytes + at)))
        at += utf8_width(text.bytes[at]);
    return search->spaces_end = at;
}

AddedTokenMatch added_token_next(AddedTokenSearch *search) {
    Text text = search->text;
    while (search->trie->edges.count && search->searched < text.length) {
        Span span = {search->searched++, 0};
        if (!search->trie->first_bytes[(uint8_t)text.bytes[span.start]]) continue;
        int32_t id = longest_at(search->trie, text, &span);
        if (id == NO_TOKEN) continue;
        search->searched = span.end;

        unsigned flags = vocab_flags(search->vocab, id);
        if (flags & TOKEN_SINGLE_WORD && touches_word(text, span)) continue;
        if (flags & TOKEN_LSTRIP) span.start = start_of_spaces(search, span.start);
        if (flags & TOKEN_RSTRIP) span.end = end_of_spaces(search, span.end);
        if (span.start >= span.end) continue; /* it lies in spaces that the last token took */
        Text before = text_slice(text, (uint32_t)min_i64(search->taken, span.start), span.start);
        search->taken = span.end;
        return (AddedTokenMatch){before, id, text_origin(text, span.start, span.end)};
    }
    return (AddedTokenMatch){.before = text_slice(text, search->taken, text.length),
                             .id = NO_TOKEN};
}
