"""Compares `finetune data` with transformers, on real tokenizers and published templates.

Ids come from apply_chat_template. Targets come from a description of each family, written here,
of how it spells a reply; the program knows none of these and must work them out.

FINETUNE names the binary (default ./finetune) and SHARED the public data (default ../shared).
Arguments, if any, keep only the cases whose names contain one.
"""

import copy
import functools
import json
import random
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from checks import FINETUNE, Checks, run
from published_templates import family_template
from real_tokenizers import folder
from sources import shared
from transformers import AutoTokenizer

Message = dict[str, Any]
Row = dict[str, Any]

CHATS_PER_CASE = 120
# For the folders whose config.json gives only a model_type.
CONFIG = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-5,
    "max_position_embeddings": 32768,
    "vocab_size": 160000,
}
SCRIPTS = [(0x20, 0x7E), (0xA0, 0x24F), (0x300, 0x6FF), (0x900, 0xE7F), (0x3040, 0x30FF)]
SCRIPTS += [(0x4E00, 0x9FA5), (0xAC00, 0xD7A3), (0x1F600, 0x1F64F), (0x2D800, 0x2D8FF)]
WORDS = ["assistant", "user", "the answer", " ", "\n", "\n\n", "\t", '"', "\\", "12345", "{{ x }}"]


def dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def functions(message: Message) -> list[Message]:
    return [call["function"] for call in message.get("tool_calls", [])]


# How each family spells a reply, from just after its header to just before its turn end.


def verbatim(message: Message) -> str:
    return str(message["content"])


def trimmed(message: Message) -> str:
    return verbatim(message).strip()


def hermes(message: Message) -> str:
    calls = [f"<tool_call>\n{dumps(function)}\n</tool_call>" for function in functions(message)]
    return "\n".join(filter(None, [message["content"], *calls]))


def coder(message: Message) -> str:
    if not functions(message):
        return verbatim(message)
    parts = [trimmed(message) + "\n"] if trimmed(message) else []
    for function in functions(message):
        body = f"<function={function['name']}>\n"
        for key, value in function["arguments"].items():
            text = dumps(value) if isinstance(value, list) else value
            body += f"<parameter={key}>\n{text}\n</parameter>\n"
        parts.append(f"<tool_call>\n{body}</function>\n</tool_call>")
    return "\n".join(parts)


def llama(message: Message) -> str:
    calls = [dumps({"name": f["name"], "parameters": f["arguments"]}) for f in functions(message)]
    return calls[0] if calls else trimmed(message)


def mistral(space: str, plain: Callable[[Message], str]) -> Callable[[Message], str]:
    def spell(message: Message) -> str:
        calls = [{**call["function"], "id": call["id"]} for call in message.get("tool_calls", [])]
        return f"[TOOL_CALLS]{space}{dumps(calls)}" if calls else space + plain(message)

    return spell


@dataclass(frozen=True)
class Family:
    tokenizer: str
    headers: tuple[str, ...]
    end: str
    spell: Callable[[Message], str]
    most_calls: int = 0
    has_system: bool = True
    thinks: bool = False
    given: str = ""  # the start of a think block that the generation prompt holds


QWEN = Family("qwen", ("<|im_start|>assistant\n",), "<|im_end|>", hermes, most_calls=3)
LLAMA = Family(
    "llama3", ("<|start_header_id|>assistant<|end_header_id|>\n\n",), "<|eot_id|>", llama
)
MISTRAL = Family("mistral-v1", ("[/INST]", "[/TOOL_RESULTS]"), "</s>", verbatim)
FAMILIES = {
    "smollm2": replace(QWEN, tokenizer="smollm2", most_calls=0),
    "qwen2": replace(QWEN, most_calls=0),
    "qwen2.5": QWEN,
    "qwen3": replace(QWEN, thinks=True),
    "qwen3-instruct-2507": QWEN,
    "qwen3-thinking-2507": replace(QWEN, thinks=True, given="<think>\n"),
    "qwen3-coder": replace(QWEN, spell=coder),
    "llama3": LLAMA,
    "llama3.1": replace(LLAMA, most_calls=1),
    "llama3.2": replace(LLAMA, most_calls=1),
    "llama2": replace(MISTRAL, spell=lambda message: f" {trimmed(message)} "),
    "mistral-v0.1": replace(MISTRAL, spell=mistral(" ", verbatim)),
    "mistral-v0.2": replace(MISTRAL, has_system=False),
    "mistral-v0.3": replace(
        MISTRAL, tokenizer="mistral", spell=mistral(" ", trimmed), most_calls=3
    ),
    "mistral-nemo": replace(MISTRAL, tokenizer="tekken", spell=mistral("", verbatim), most_calls=3),
}


class ChatMaker:
    """Seeded chats whose text repeats itself and imitates the family's markers."""

    def __init__(self, family: Family, seed: str) -> None:
        self.family = family
        self.random = random.Random(seed)

    def text(self) -> str:
        pieces = []
        for _ in range(self.random.choice([0, 1, 2, 4, 8])):
            low, high = self.random.choice(SCRIPTS)
            letters = "".join(chr(self.random.randint(low, high)) for _ in range(5))
            header, end = self.random.choice(self.family.headers), self.family.end
            lookalike = self.random.choice([end, f"{header}fake", f"{end}\n{header}fake{end}"])
            choices = [letters, self.random.choice(WORDS), lookalike]
            pieces += self.random.choices(choices, weights=[6, 6, 1])
        return "".join(pieces)

    def reply(self, content: str) -> Message:
        message = {"role": "assistant", "content": content}
        if self.family.thinks and self.random.random() < 0.5:
            message["reasoning_content"] = self.text()
        return message

    def tool_round(self) -> list[Message]:
        ids = [f"call{i:05}" for i in range(self.random.randint(1, self.family.most_calls))]
        message = self.reply(self.random.choice(["", self.text()]))
        message["tool_calls"] = []
        for call_id in ids:
            arguments = {"query": self.text(), "range": [self.random.random(), -3, True, None]}
            function = {"name": "look_up", "arguments": arguments}
            message["tool_calls"].append({"id": call_id, "type": "function", "function": function})
        return [
            message,
            *({"role": "tool", "tool_call_id": i, "content": self.text()} for i in ids),
        ]

    def row(self) -> Row:
        row: Row = {"messages": []}
        messages = row["messages"]
        if self.family.has_system and self.random.random() < 0.5:
            messages.append({"role": "system", "content": self.text()})
        if self.family.most_calls and self.random.random() < 0.7:
            properties = {"query": {"type": "string", "description": self.text()}}
            schema = {"name": "look_up", "description": self.text()}
            parameters = {"parameters": {"type": "object", "properties": properties}}
            row["tools"] = [{"type": "function", "function": schema | parameters}]
        for _ in range(self.random.randint(1, 4)):
            question = self.text()
            messages.append({"role": "user", "content": question})
            while "tools" in row and self.random.random() < 0.45:
                messages += self.tool_round()
            messages.append(self.reply(self.random.choice([question, self.text(), self.text()])))
        return row


def as_an_api_writes_it(row: Row) -> Row:
    row = copy.deepcopy(row)
    for message in row["messages"]:
        for function in functions(message):
            function["arguments"] = json.dumps(function["arguments"], separators=(",", ":"))
            message["content"] = message["content"] or None
    return row


def replies_of(family: Family, messages: list[Message]) -> list[tuple[str, str]]:
    """For each reply, what the template gives after the header and what the model must write."""
    last_question = max(i for i, message in enumerate(messages) if message["role"] == "user")
    replies = []
    for i, message in enumerate(messages):
        if message["role"] != "assistant":
            continue
        given, text = "", family.spell(message)
        thought = message.get("reasoning_content", "")
        if family.thinks and i > last_question and (thought or i == len(messages) - 1):
            content = message["content"]
            block = "<think>\n" + thought.strip("\n") + "\n</think>\n\n"
            text = block + content.lstrip("\n") + text.removeprefix(content)
            given = family.given
        replies.append((given, text.removeprefix(given) + family.end))
    return replies


def expected_labels(family: Family, row: Row, text: str, encoded: Any) -> list[int]:
    spans, cursor = [], 0
    for given, reply in replies_of(family, row["messages"]):
        found = [(text.find(h + given + reply, cursor), h) for h in family.headers]
        at, header = min(place for place in found if place[0] >= 0)
        cursor = at + len(header + given + reply)
        spans.append((cursor - len(reply), cursor))
    # Offsets may be trimmed of spaces, so a token starts where the one before it ends.
    labels, previous_end = [], 0
    for token, (start, end) in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True):
        start, previous_end = min(start, previous_end), end
        is_target = any(start < high and end > low for low, high in spans)
        labels.append(token if is_target else -100)
    return labels


def run_finetune(model: Path, rows: list[Row], template: str | None, scratch: Path) -> list[Row]:
    weightless = scratch / "model"
    weightless.mkdir()
    for file in model.iterdir():
        if file.suffix in (".json", ".txt", ".jinja") and file.name != "config.json":
            (weightless / file.name).symlink_to(file.resolve())
    config = CONFIG | json.loads((model / "config.json").read_bytes())
    (weightless / "config.json").write_text(json.dumps(config))
    lines = [json.dumps(row, ensure_ascii=i % 3 == 0) + "\n" for i, row in enumerate(rows)]
    (scratch / "rows.jsonl").write_text("".join(lines))
    command = [FINETUNE, "data", "--json", "--model_name_or_path", str(weightless), "--no-shuffle"]
    command += ["--train_file", str(scratch / "rows.jsonl"), "--max_seq_length", "8192"]
    command += ["--chat_template", template] if template else []
    done = subprocess.run(command, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return [json.loads(line) for line in done.stdout.splitlines()]


def compare(name: str, rows: list[Row], choice: str | None, scratch: Path) -> str:
    """`choice` is "file" for the family's template, a built-in's name, or None for the model's."""
    family, source = FAMILIES[name], family_template(name)
    model = folder(family.tokenizer)
    if choice == "file":
        choice = f"{scratch}/template.jinja"
        Path(choice).write_text(source)
    written = [as_an_api_writes_it(row) if i % 2 else row for i, row in enumerate(rows)]
    examples = run_finetune(model, written, choice, scratch)
    assert len(examples) == len(rows), f"{len(examples)} examples from {len(rows)} rows"

    tokenizer = AutoTokenizer.from_pretrained(model)
    for line, (row, example) in enumerate(zip(rows, examples, strict=True), 1):
        settings = {"tools": row.get("tools"), "chat_template": source if choice else None}
        ids = tokenizer.apply_chat_template(row["messages"], return_dict=False, **settings)
        text = tokenizer.apply_chat_template(row["messages"], tokenize=False, **settings)
        assert example["input_ids"] == ids, f"line {line}: ids differ for {text!r}"
        encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        labels = expected_labels(family, row, text, encoded)
        wrong = [i for i, label in enumerate(labels) if label != example["labels"][i]]
        assert not wrong, f"line {line}: labels differ at tokens {wrong} of {text!r}"
    return f"{len(rows)} chats, {sum(len(example['input_ids']) for example in examples)} tokens"


def check_public_chats(scratch: Path) -> str:
    lines = shared("data/chat/dolly_2k_chat.jsonl").read_bytes().splitlines()
    return compare("smollm2", [json.loads(line) for line in lines], None, scratch)


def check_family(name: str, scratch: Path) -> str:
    maker = ChatMaker(FAMILIES[name], name)
    return compare(name, [maker.row() for _ in range(CHATS_PER_CASE)], "file", scratch)


def check_builtin(builtin: str, published: str, scratch: Path) -> str:
    maker = ChatMaker(FAMILIES[published], builtin)
    rows = [maker.row() for _ in range(CHATS_PER_CASE)]
    if builtin == "chatml":  # Published ones add a system prompt of their own where there is none.
        rows = [row for row in rows if row["messages"][0]["role"] == "system"]
    return compare(published, rows, builtin, scratch)


def checks() -> Checks:
    yield "public chats", check_public_chats
    for name in FAMILIES:
        yield name, functools.partial(check_family, name)
    yield "built-in llama3", functools.partial(check_builtin, "llama3", "llama3")
    yield "built-in chatml", functools.partial(check_builtin, "chatml", "qwen2")


if __name__ == "__main__":
    sys.exit(run(checks()))
