"""Seeded chats with tools, reasoning and awkward text, most of them well formed."""

import json
from random import Random
from typing import Any

# All are in Unicode 13, so that Python and utf8proc agree on which are printable.
PIECES = [
    *'Hello|the Weather|it\'s|"quoted"|back\\slash|<b>&amp;</b>|{{ x }}|{% y %}|%s {}'.split("|"),
    *"<think>|</think>|<think>\nwhy\n</think>\n\n|<tool_response>|</tool_response>".split("|"),
    *"é|ß|İ|ΟΔΟΣ|ǆ|ﬁ|漢字|한글|مرحبا|😀|👩‍🔬|e\u0301|\ufeff|\U0010ffff".split("|"),
    *" \n\t\r\0\x1c\x7f\x85\xa0\u2028\u3000\u200b",
    *[" ", " ", "\n\n", "\r\n"],
]
NUMBERS = [0, 1, -7, 2**53 + 1, 2**64 - 1, -(2**63), 0.5, 1.0, -0.0, 1e-7, 1e16, 0.1 + 0.2]
KEYS = ["city", "unit", "items", "type", "name", "Zeta", "größe", "a b"]
TYPES = ["string", "integer", "number", "boolean", "array", "object"]


def text(rng: Random) -> str:
    return "".join(rng.choices(PIECES, k=rng.randrange(7)))


def value(rng: Random, depth: int = 2) -> Any:
    kind = rng.randrange(6 if depth else 4)
    if kind == 4:
        return [value(rng, depth - 1) for _ in range(rng.randrange(3))]
    if kind == 5:
        return arguments(rng, depth - 1)
    return [text(rng), text(rng), rng.choice(NUMBERS), rng.choice([True, False, None])][kind]


def arguments(rng: Random, depth: int = 2) -> dict[str, Any]:
    return {key: value(rng, depth) for key in rng.sample(KEYS, rng.randrange(4))}


def schema(rng: Random, kind: str, depth: int = 2) -> dict[str, Any]:
    result: dict[str, Any] = {"type": kind, "description": text(rng)}
    if kind == "object":
        keys = rng.sample(KEYS, rng.randrange(4) if depth else 0)
        result["properties"] = {key: schema(rng, rng.choice(TYPES), depth - 1) for key in keys}
        result["required"] = keys[: rng.randrange(3)]
    elif kind == "array":
        result["items"] = schema(rng, "string")
    elif rng.random() < 0.4:
        result |= rng.choice([{"enum": [text(rng), "b"]}, {"default": value(rng)}])
    return result


def tool(rng: Random, name: str) -> dict[str, Any]:
    function = {"name": name, "description": text(rng), "parameters": schema(rng, "object")}
    return {"type": "function", "function": function}


def message(rng: Random, role: str) -> dict[str, Any]:
    result: dict[str, Any] = {"role": role, "content": text(rng)}
    if rng.random() < 0.03:
        result["content"] = [{"type": "text", "text": text(rng)}]
    if role == "assistant" and rng.random() < 0.3:
        result["reasoning_content"] = result["thinking"] = text(rng)
    return result


def tool_use(rng: Random) -> list[dict[str, Any]]:
    request: dict[str, Any] = message(rng, "assistant") | {"tool_calls": []}
    if rng.random() < 0.3:
        request["content"] = rng.choice(["", None])
    turns = [request]
    for _ in range(rng.choice([1, 1, 1, 2])):
        call_id = f"id{rng.randrange(10**7):07}"
        given = arguments(rng) if rng.random() < 0.85 else json.dumps(arguments(rng))
        function = {"name": "look_up", "arguments": given}
        request["tool_calls"].append({"id": call_id, "type": "function", "function": function})
        turns.append(message(rng, "tool") | {"name": "look_up", "tool_call_id": call_id})
    return turns


def chat_variables(rng: Random) -> dict[str, Any]:
    """What transformers passes to a template for one chat."""
    has_tools = rng.random() < 0.6
    messages = [message(rng, "system")] if rng.random() < 0.5 else []
    for _ in range(rng.randint(1, 4)):
        messages.append(message(rng, "user"))
        if has_tools and rng.random() < 0.5:
            messages += tool_use(rng)
        messages.append(message(rng, "assistant"))
    if rng.random() < 0.3:
        del messages[rng.choice([-1, -1, rng.randrange(len(messages))])]
    variables = {
        "messages": messages,
        "tools": [tool(rng, "look_up"), tool(rng, "other")] if has_tools else None,
        "documents": None,
        "add_generation_prompt": rng.random() < 0.5,
        "bos_token": "<s>",
        "eos_token": "</s>",
    }
    if rng.random() < 0.3:
        variables["enable_thinking"] = rng.random() < 0.5
    return variables
