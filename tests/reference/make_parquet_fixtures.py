"""Writes tests/fixtures/parquet: one table in several ways, and what pyarrow reads from them."""

import decimal
import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from parquet_tables import make_table, read_columns, write

FOLDER = Path(__file__).parents[1] / "fixtures/parquet"
SMALL_PAGES = {"data_page_size": 64, "write_batch_size": 16}
BARE = {"write_statistics": False, "store_schema": False}
V2 = {"data_page_version": "2.0"}
WAYS: dict[str, tuple[str, dict[str, Any]]] = {
    "defaults": ("dictionary", {}),
    "dictionary_full_gzip": (
        "dictionary",
        {"compression": "gzip", "dictionary_pagesize_limit": 32, "write_batch_size": 32, **BARE},
    ),
    "plain_groups_lz4": ("plain", {"compression": "lz4", "row_group_size": 32, **BARE}),
    "delta_v2": ("delta", {"compression": "none", **V2, **BARE}),
    "split_v2_zstd": ("split", {"compression": "zstd", "write_page_checksum": True, **V2, **BARE}),
    "small_pages": ("dictionary", {"compression": "none", **SMALL_PAGES, **BARE}),
    "brotli": ("plain", {"compression": "brotli", "use_compliant_nested_type": False, **BARE}),
}


def write_unreadable() -> None:
    deep: Any = 1
    for _ in range(7):
        deep = [deep]
    columns = {
        "price": [decimal.Decimal("1.5")],
        "when": pa.array([0], pa.timestamp("ns")),
        "deep": [deep],
        "huge": pa.array([2**63], pa.uint64()),
        "fine": [3],
    }
    path = FOLDER / "unreadable.parquet"
    pq.write_table(pa.table(columns), path, use_deprecated_int96_timestamps=True, **BARE)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    table = make_table(seed=1, rows=70, nulls=0.15).replace_schema_metadata({"robot": "so100"})
    for name, (encoding, settings) in WAYS.items():
        write(FOLDER / f"{name}.parquet", table, encoding, **settings)
    columns = read_columns(FOLDER / "defaults.parquet")
    assert all(read_columns(FOLDER / f"{name}.parquet") == columns for name in WAYS)
    lines = [
        f"{json.dumps(name)}:{json.dumps(rows, separators=(',', ':'), ensure_ascii=False)}"
        for name, rows in columns.items()
    ]
    (FOLDER / "columns.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    pq.write_table(table.select(["action", "text"]).slice(0, 0), FOLDER / "empty.parquet", **BARE)
    write_unreadable()


if __name__ == "__main__":
    main()
