"""Compares the template engine with transformers' Jinja2, live.

family   the published template of each family that finetune trains, on seeded tool chats
others   every other template of the same sources, which may be refused as unsupported
random   seeded random templates, far more than are committed
"""

import functools
import itertools
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from random import Random

from checks import Checks, built, run
from jinja_reference import CaseWriter, Variables
from published_templates import FAMILIES, all_templates, family_template
from random_chats import chat_variables
from random_templates import VARIABLES, random_template

Case = tuple[str, str, Variables]


def replay(cases: Iterable[Case], wanted: int, may_refuse: bool, scratch: Path) -> str:
    """Takes cases until Jinja2 has rendered `wanted`. Those that it refuses must be refused."""
    path, rendered = scratch / "cases.jsonl", 0
    with path.open("w", encoding="utf-8") as file:
        writer = CaseWriter(file)
        for case in itertools.islice(cases, 10 * wanted):
            rendered += writer.add(*case, may_refuse)
            if rendered == wanted:
                break
    assert rendered == wanted, f"Jinja2 rendered only {rendered} cases"
    command = [built("tests/unit/test_jinja"), str(path)]
    done = subprocess.run(command, capture_output=True, errors="replace", check=False)
    report = "\n".join(line for line in done.stdout.splitlines() if not line.startswith("["))
    assert done.returncode == 0, report + done.stderr
    return f"{report} (Jinja2 rendered {rendered} and refused the rest)"


def check_family(name: str, scratch: Path) -> str:
    rng, template = Random(name), family_template(name)
    cases = ((name, template, chat_variables(rng)) for _ in itertools.count())
    return replay(cases, 1000, False, scratch)


def check_others(scratch: Path) -> str:
    rng, templates = Random("others"), all_templates()
    # In runs, because the reference keeps only a few templates compiled.
    runs = (named for named in itertools.cycle(templates.items()) for _ in range(30))
    cases = ((*named, chat_variables(rng)) for named in runs)
    return f"{len(templates)} templates, {replay(cases, 10000, True, scratch)}"


def check_random(scratch: Path) -> str:
    rng = Random("long")
    cases = (("random", random_template(rng), VARIABLES) for _ in itertools.count())
    return replay(cases, 20000, True, scratch)


def checks() -> Checks:
    for name in FAMILIES:
        yield f"family, {name}", functools.partial(check_family, name)
    yield "others", check_others
    yield "random", check_random


if __name__ == "__main__":
    sys.exit(run(checks()))
