"""Renders templates with transformers' Jinja2, as cases that tests/unit/test_jinja.c replays.

A file of cases has one JSON object a line. "template" and "variables" hold until a later line
replaces them. The outcome is "text" (with the "spans" of generation blocks, in bytes), or "error",
which is the message if the template raised it. With "may_refuse", an unsupported feature may be
refused instead.
"""

import json
import re
import warnings
from datetime import datetime
from typing import Any, TextIO

from jinja2 import TemplateError
from transformers.utils import chat_template_utils

Variables = dict[str, Any]


class StoppedClock:
    @staticmethod
    def now() -> datetime:
        return datetime(2025, 3, 4, 5, 6, 7)


vars(chat_template_utils)["datetime"] = StoppedClock
warnings.simplefilter("ignore")  # Python's remarks on the code that Jinja2 makes of odd templates


def outcome(template: str, variables: Variables) -> dict[str, Any]:
    pieces: list[str] = []
    spans: list[tuple[int, int]] = []
    try:
        compiled = chat_template_utils._compile_jinja_template(template)
        with compiled.environment.activate_tracker(pieces, spans):
            for piece in compiled.generate(**variables):
                pieces.append(piece)
        text = "".join(pieces)
    except Exception as error:
        return {"error": str(error) if type(error) is TemplateError else ""}
    in_bytes = [[len(text[:at].encode()) for at in span] for span in spans]
    return {"text": text, "spans": in_bytes} if spans else {"text": text}


class CaseWriter:
    def __init__(self, file: TextIO) -> None:
        self.file = file
        self.held: dict[str, Any] = {}

    def add(self, name: str, template: str, variables: Variables, may_refuse: bool = False) -> bool:
        """Writes one case, and returns whether Jinja2 rendered it."""
        result = outcome(template, variables)
        if re.search(r" (?:at|AT|At) 0[xX]", result.get("text", "")):
            result = {"error": ""}  # it printed an address, which nothing could reproduce
        setting: dict[str, Any] = {"name": name, "template": template, "variables": variables}
        setting["may_refuse"] = may_refuse
        changed = {key: value for key, value in setting.items() if self.held.get(key) is not value}
        self.held = setting
        line = json.dumps(changed | result, ensure_ascii=False, separators=(",", ":"))
        self.file.write(line + "\n")
        return "text" in result
