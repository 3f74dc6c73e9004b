"""Parquet files from pyarrow's common settings, and public robot data, must read back equal."""

import functools
import itertools
import json
import random
import sys
from pathlib import Path
from typing import Any

import checks
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from parquet_tables import CODECS, ENCODINGS, make_table, read_columns, write
from sources import shared

LAYOUTS: list[dict[str, Any]] = [
    {},
    {"row_group_size": 257, "write_page_index": True, "write_page_checksum": True},
    {"data_page_size": 300, "write_batch_size": 33, "dictionary_pagesize_limit": 200},
    {"use_compliant_nested_type": False, "store_schema": False, "write_statistics": False},
]


def compare(path: Path, step: int) -> int:
    ours = {}
    for line in checks.output_of("formats_driver", "parquet", path, step).split(b"\n")[:-1]:
        name, *pieces = json.loads(line)
        ours[name] = [row for piece in pieces for row in piece]
    theirs = read_columns(path)
    checks.expect(f"{path}'s columns", list(ours), list(theirs))
    for name, rows in theirs.items():
        checks.expect(f"{path}, {name}", ours[name], rows)
    return len(theirs)


def check_settings(codec: str, scratch: Path) -> str:
    rng = random.Random(codec)
    tables = [make_table(rng.getrandbits(32), 700, nulls) for nulls in (0, 0.1, 0.9)]
    ways = list(itertools.product(ENCODINGS, ["1.0", "2.0"], range(len(LAYOUTS))))
    for encoding, version, layout in ways:
        path = scratch / f"{encoding}-{version}-{layout}.parquet"
        settings = {"compression": codec, "data_page_version": version, **LAYOUTS[layout]}
        write(path, rng.choice(tables), encoding, **settings)
        compare(path, rng.choice([1, 7, 100, 700]))
    return f"{len(ways)} files"


def check_large(scratch: Path) -> str:
    """Pages of the default size, a dictionary that fills up, and values larger than a page."""
    rng = np.random.default_rng(1)
    rows = 150_000
    state = pa.FixedSizeListArray.from_arrays(rng.normal(size=3 * rows).astype(np.float32), 3)
    long = pa.table({"state": state, "episode": np.arange(rows) // 400})
    images = [{"bytes": rng.bytes(size) * 3, "path": None} for size in rng.integers(9, 500_000, 20)]
    texts = ["".join(map(chr, rng.integers(97, 101, 3000))) for _ in images]
    wide = pa.table({"image": images, "text": texts})
    for table, settings in itertools.product([long, wide], [{}, {"compression": "lz4"}]):
        pq.write_table(table, scratch / "large.parquet", **settings)
        compare(scratch / "large.parquet", len(table) // 7)
    pq.write_table(long.slice(0, 999), scratch / "old.parquet", version="1.0")
    compare(scratch / "old.parquet", 999)
    return "5 files"


def check_public(_: Path) -> str:
    paths = sorted(shared("data/lerobot").rglob("*.parquet"))
    assert paths
    return f"{sum(compare(path, 100) for path in paths)} columns of {len(paths)} files"


if __name__ == "__main__":
    by_codec = [(codec, functools.partial(check_settings, codec)) for codec in CODECS]
    sys.exit(checks.run([*by_codec, ("large", check_large), ("public", check_public)]))
