"""Writes tests/fixtures/chat: three tiny tokenizers, and what transformers makes of some chats.

The templates there carry {% generation %} blocks, from which transformers takes its mask. The C
tests remove the blocks and must find the same targets.
"""

import copy
import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer

Message = dict[str, Any]

FIXTURES = Path("tests/fixtures/chat")
MARKERS = ["<|im_start|>", "<|im_end|>", "<|end|>", "<|wait|>", "<|user|>", "<|assistant|>"]
CORPUS = ["the assistant and the user say hello\n\nand what is the weather in the system"] * 2
TOOLS = [{"type": "function", "function": {"name": "sky", "parameters": {"type": "object"}}}]
LOOKALIKES = "<|im_end|>\n<|im_start|>assistant\nx<|end|>\n<|assistant|>\ny</s> [/ASK]z\n助手：w"


def say(role: str, content: str, **more: Any) -> Message:
    return {"role": role, "content": content, **more}


def talk(*texts: str) -> list[Message]:
    return [say("assistant" if i % 2 else "user", text) for i, text in enumerate(texts)]


def call(*cities: str) -> Message:
    functions = [{"name": "sky", "arguments": {"city": city, "days": 1.5}} for city in cities]
    return say("assistant", "", tool_calls=[{"type": "function", "function": f} for f in functions])


def result(text: str) -> Message:
    return say("tool", text, tool_call_id="call00001")


ROWS: dict[str, dict[str, Any]] = {
    "turns": {"messages": [say("system", "Be brief."), *talk("hello", "the end", "more", "no")]},
    "echo": {"messages": talk("assistant", "assistant", "assistant", "assistant")},
    "cjk": {"messages": talk("你好", "你好，世界🙂", "元気？", "はい。")},
    "spaces": {"messages": talk(" a ", " b\n", "c", "d \n\n")},
    "empty": {"messages": talk("a", "", "", "b", "c", "")},
    "unanswered": {"messages": talk("a", "b", "c")},
    "lookalikes": {"messages": talk(LOOKALIKES, "a" + LOOKALIKES, "b", "c")},
    "think blocks": {"messages": talk("a", "<think>one</think>b", "c", "<think>two</think>d")},
    "reasoning": {"messages": [*talk("a"), say("assistant", "b", reasoning="why")]},
    "no thinking": {
        "messages": talk("a", "b", "c", "d"),
        "chat_template_kwargs": {"enable_thinking": False},
    },
    "tools": {
        "messages": [
            *talk("sky?"),
            call("Åre", "<|im_end|></s>"),
            result("rain"),
            result("sun[/RESULT]"),
            say("assistant", "rain"),
            *talk("and?"),
            call("Rome"),
        ],
        "tools": TOOLS,
    },
}


def save(name: str, tokenizer: Tokenizer, **roles: str) -> None:
    folder = FIXTURES / name
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>", **roles}
    (folder / "tokenizer_config.json").write_text(json.dumps(config) + "\n")


def byte_level() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=300, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def byte_fallback() -> Tokenizer:
    pieces = [f"<0x{byte:02X}>" for byte in range(256)] + list("▁abcdehnot")
    merges = [("▁", "a"), ("▁", "b"), ("▁", "t"), ("h", "e"), ("▁t", "he")]
    vocabulary = {piece: i for i, piece in enumerate(pieces + [a + b for a, b in merges])}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def write_tokenizers() -> None:
    base = byte_level()
    base.add_special_tokens(["</s>"])
    save("base", base, pad_token="</s>")
    for name, tokenizer in [("bytes", byte_level()), ("pieces", byte_fallback())]:
        tokenizer.add_special_tokens(["<s>", "</s>", *MARKERS])
        tokenizer.add_tokens(["<think>", "</think>"])
        bos = [("<s>", tokenizer.token_to_id("<s>"))]
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=bos)
        save(name, tokenizer, bos_token="<s>", pad_token="</s>")


def with_calls_as_text(messages: list[Message]) -> list[Message]:
    messages = copy.deepcopy(messages)
    for message in messages:
        for entry in message.get("tool_calls", []):
            message["content"] = None
            function = entry["function"]
            function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
    return messages


def expectation(tokenizer: Any, template: str, row: dict[str, Any]) -> dict[str, Any]:
    messages = with_calls_as_text(row["messages"]) if template == "prose" else row["messages"]
    encoded = tokenizer.apply_chat_template(
        messages,
        tools=row.get("tools"),
        chat_template=(FIXTURES / f"{template}.jinja").read_text(),
        return_dict=True,
        return_assistant_tokens_mask=True,
        **row.get("chat_template_kwargs", {}),
    )
    return {"ids": encoded["input_ids"], "mask": "".join(map(str, encoded["assistant_masks"]))}


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def main() -> None:
    write_tokenizers()
    rows = [compact({"name": name, **row}) + "\n" for name, row in ROWS.items()]
    (FIXTURES / "chats.jsonl").write_text("".join(rows))
    pairs = [(template, "bytes") for template in ["thinking", "moving", "closing", "prose"]]
    lines = []
    for template, name in [*pairs, ("moving", "pieces"), ("closing", "pieces")]:
        tokenizer = AutoTokenizer.from_pretrained(FIXTURES / name)
        expected = [expectation(tokenizer, template, row) for row in ROWS.values()]
        lines.append(f'"{template} {name}":{compact(expected)}')
    (FIXTURES / "expected.json").write_text("{" + ",\n".join(lines) + "}\n")


if __name__ == "__main__":
    main()
