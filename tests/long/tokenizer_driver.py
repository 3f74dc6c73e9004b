"""Builds and runs tokenizer_driver.c. BUILD and SANITIZE are honoured as by make."""

import functools
import json
import os
import subprocess
from pathlib import Path
from typing import Any


@functools.cache
def program() -> str:
    build = os.environ.get("BUILD", "build/tokenizer")
    target = f"{build}/tokenizer_driver"
    makefiles = ["-f", "Makefile", "-f", "tests/long/tokenizer_driver.mk"]
    command = ["make", *makefiles, f"BUILD={build}", "CUDA=no", "MPI=no", target]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return target


def ask(folder: Path, requests: list[dict[str, Any]]) -> list[dict[str, Any]]:
    lines = "".join(json.dumps(request, ensure_ascii=False) + "\n" for request in requests)
    result = subprocess.run(
        [program(), folder], input=lines.encode(), capture_output=True, check=False
    )
    if result.returncode:
        raise AssertionError(f"the driver failed: {result.stderr.decode(errors='replace')}")
    return [json.loads(line) for line in result.stdout.splitlines()]
