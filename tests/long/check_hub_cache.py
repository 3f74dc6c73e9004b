"""Checks that `finetune download` and huggingface_hub each use the cache that the other wrote.

FINETUNE names the binary (default ./finetune). A real model is downloaded, once by each.
"""

import os
import subprocess
import sys
from pathlib import Path

from checks import FINETUNE, expect, run
from huggingface_hub import hf_hub_download, scan_cache_dir
from sources import SMOLLM2, Unavailable, hub_tokenizer
from transformers import AutoConfig, AutoTokenizer


def download(cache: Path, offline: bool) -> None:
    environment = {**os.environ, "HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": str(int(offline))}
    command = [FINETUNE, "download", "--model_name_or_path", SMOLLM2]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def layout(cache: Path) -> list[tuple[str, str, str, int]]:
    """Each file as huggingface_hub sees it: its commit, name, blob and size."""
    scan = scan_cache_dir(cache)
    assert not scan.warnings, f"huggingface_hub finds the cache damaged: {scan.warnings}"
    (repository,) = scan.repos
    main = repository.refs["main"]
    return sorted(
        (main.commit_hash, f.file_name, f.blob_path.name, f.size_on_disk) for f in main.files
    )


def check_both_ways(scratch: Path) -> str:
    reference = AutoTokenizer.from_pretrained(hub_tokenizer(SMOLLM2))  # skips without a hub
    ours, theirs = scratch / "ours", scratch / "theirs"
    download(ours, offline=False)
    files = layout(ours)
    names = [name for _, name, _, _ in files]
    assert "model.safetensors" in names, f"no weights among {names}"

    offline = {"cache_dir": ours, "local_files_only": True}
    expect("the model type", AutoConfig.from_pretrained(SMOLLM2, **offline).model_type, "llama")
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2, **offline)
    expect("the vocabulary", tokenizer.get_vocab(), reference.get_vocab())
    expect("the template", tokenizer.chat_template, reference.chat_template)

    for name in names:
        found = Path(hf_hub_download(SMOLLM2, name, **offline))
        written = found.stat().st_mtime_ns
        try:
            again = Path(hf_hub_download(SMOLLM2, name, cache_dir=ours))
            fetched = Path(hf_hub_download(SMOLLM2, name, cache_dir=theirs))
        except OSError as error:
            raise Unavailable(f"{SMOLLM2}: {error}") from error
        assert (again, again.stat().st_mtime_ns) == (found, written), f"{name} was fetched again"
        assert found.read_bytes() == fetched.read_bytes(), f"{name} differs"
    expect("the cache's layout", files, layout(theirs))
    download(theirs, offline=True)
    return f"{len(files)} files, {sum(size for *_, size in files)} bytes"


if __name__ == "__main__":
    sys.exit(run([("the hub cache", check_both_ways)]))
