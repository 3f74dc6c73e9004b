"""Writes data/tokenizer/unicode_table.inc by asking `tokenizers` about every code point.

Its regular expressions, digit test, word test and normaliser each follow their own Unicode version,
so no single edition of the Unicode data would do.
"""

import unicodedata
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

OUT = Path("data/tokenizer/unicode_table.inc")
# These mirror data/tokenizer/unicode.h.
CATEGORIES = "CnCcCfCoLuLlLtLmLoMnMcMeNdNlNoPcPdPsPePiPfPoSmScSkSoZsZlZp"
NUMERIC, WORD, NORMALIZES = 1 << 5, 1 << 6, 1 << 7

CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
CHUNKS = ["".join(CHARACTERS[i : i + 4096]) for i in range(0, len(CHARACTERS), 4096)]


def in_category(name: str) -> str:
    drop_others = normalizers.Replace(Regex(rf"\P{{{name}}}+"), "")
    return "".join(drop_others.normalize_str(chunk) for chunk in CHUNKS)


def numeric() -> list[str]:
    digits = pre_tokenizers.Digits(individual_digits=True)
    return [c for c in CHARACTERS if len(digits.pre_tokenize_str("a" + c)) == 2]


def word_characters() -> list[str]:
    """Those that keep a single_word token from matching."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.add_tokens([AddedToken("<w>", single_word=True, normalized=False)])
    found: list[str] = []
    for chunk in CHUNKS:
        offsets = tokenizer.encode("".join(f" <w>{c}" for c in chunk)).offsets
        matched = {start // 5 for start, _ in offsets}
        found += [c for i, c in enumerate(chunk) if i not in matched]
    return found


def normalizing() -> set[str]:
    """Those that decompose, reorder, or join the character before them."""
    nfd = normalizers.NFD().normalize_str
    found: set[str] = set()
    for c in CHARACTERS:
        parts = nfd(c)
        if parts != c:
            found.add(c)
            if unicodedata.normalize("NFC", parts) == c:
                found.update(parts[1:])
        elif nfd(f"\u0345{c}\u0334") != f"\u0345{c}\u0334":  # the last and first combining classes
            found.add(c)
    return found


def main() -> None:
    properties = [0] * 0x110000
    for index in range(1, len(CATEGORIES) // 2):
        for c in in_category(CATEGORIES[2 * index : 2 * index + 2]):
            properties[ord(c)] = index
    flagged = {NUMERIC: numeric(), WORD: word_characters(), NORMALIZES: [*normalizing()]}
    for flag, members in flagged.items():
        for c in members:
            properties[ord(c)] |= flag
    runs = [
        f"{code << 8 | value:#x},"
        for code, value in enumerate(properties)
        if code == 0 or value != properties[code - 1]
    ]
    lines = [
        "/* Made by tests/reference/make_unicode_table.py. Each entry starts a run of code points",
        " * with the same properties: the first code point << 8 | the properties. */",
        "",
    ]
    for run in runs:
        if len(lines[-1]) + len(run) > 100:
            lines.append("")
        lines[-1] += run
    OUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
