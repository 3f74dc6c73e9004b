"""Seeded tables of every kind of column, pyarrow's ways to write them, and what it reads back."""

import itertools
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CODECS = ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]
ENCODINGS = ["dictionary", "plain", "delta", "split"]
WORDS = ["", "pick", "pick up the cube", "pick up the cup", "naïve", "拿起", "a\0b", "ab" * 40]

MESSAGE = pa.struct([("role", pa.string()), ("scores", pa.list_(pa.int32()))])
TYPES = {
    "flag": pa.bool_(),
    "i8": pa.int8(),
    "i32": pa.int32(),
    "i64": pa.int64(),
    "u32": pa.uint32(),
    "u64": pa.uint64(),
    "f16": pa.float16(),
    "f32": pa.float32(),
    "f64": pa.float64(),
    "text": pa.string(),
    "long_text": pa.large_string(),
    "digest": pa.binary(3),
    "nothing": pa.null(),
    "observation.state": pa.list_(pa.float32(), 3),
    "action": pa.list_(pa.float64()),
    "tasks": pa.large_list(pa.string()),
    "stats": pa.list_(pa.list_(pa.list_(pa.int16()))),
    "image": pa.struct([("bytes", pa.binary()), ("path", pa.string())]),
    "messages": pa.list_(MESSAGE),
    "counts": pa.map_(pa.string(), pa.int64()),
}


def make_value(rng: random.Random, kind: pa.DataType, nulls: float) -> Any:
    def inner(of: pa.DataType) -> Any:
        return make_value(rng, of, nulls)

    if pa.types.is_null(kind) or rng.random() < nulls:
        return None
    if pa.types.is_boolean(kind):
        return rng.random() < 0.8
    if pa.types.is_integer(kind):
        signed = pa.types.is_signed_integer(kind)
        limit = 2 ** min(kind.bit_width - signed, 63)
        low = -limit if signed else 0
        return rng.choice([low, limit - 1, 7, 7, rng.randrange(100), rng.randrange(low, limit)])
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.byte_width}").type(rng.choice([0.5, rng.randrange(-999, 999) / 8]))
    if pa.types.is_fixed_size_binary(kind):
        return bytes(rng.choice(b"\0\xffa") for _ in range(kind.byte_width))
    if pa.types.is_binary(kind):
        return rng.randbytes(rng.choice([0, 1, 5, 5, 5, 70]))
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return rng.choice(WORDS) + rng.choice(["", "", str(rng.randrange(1000))])
    if pa.types.is_struct(kind):
        return {field.name: inner(field.type) for field in kind}
    if pa.types.is_map(kind):
        return [(word, inner(kind.item_type)) for word in rng.sample(WORDS[:5], rng.randrange(3))]
    length = kind.list_size if pa.types.is_fixed_size_list(kind) else rng.randrange(4)
    return [inner(kind.value_type) for _ in range(length)]


def make_table(seed: int, rows: int, nulls: float) -> pa.Table:
    rng = random.Random(seed)
    columns = {
        name: pa.array([make_value(rng, kind, nulls) for _ in range(rows)], kind)
        for name, kind in TYPES.items()
    }
    fields = [pa.field("index", pa.int64(), nullable=False), *TYPES.items()]
    return pa.table({"index": pa.array(range(rows), pa.int64()), **columns}, pa.schema(fields))


def write(path: Path, table: pa.Table, encoding: str, **settings: Any) -> None:
    """Gives each leaf the encoding of that family which its type allows."""
    pq.write_table(table, path, **settings)
    if encoding == "dictionary":
        return
    strings = itertools.cycle(["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
    chosen = {}
    for leaf in pq.ParquetFile(path).schema:
        stored = leaf.physical_type
        if encoding == "split" and stored not in ("BOOLEAN", "BYTE_ARRAY"):
            chosen[leaf.path] = "BYTE_STREAM_SPLIT"
        elif encoding == "delta" and stored not in ("FLOAT", "DOUBLE"):
            by_type = {"BOOLEAN": "RLE", "FIXED_LEN_BYTE_ARRAY": "DELTA_BYTE_ARRAY"}
            other = next(strings) if stored == "BYTE_ARRAY" else "DELTA_BINARY_PACKED"
            chosen[leaf.path] = by_type.get(stored, other)
    pq.write_table(table, path, use_dictionary=False, column_encoding=chosen, **settings)


Pick = Callable[[Any], Any]


def leaves(name: str, kind: pa.DataType) -> Iterator[tuple[str, Pick]]:
    """Each leaf's name, and how to get its part of a Python value."""
    if pa.types.is_map(kind):
        for i, field in enumerate([kind.key_field, kind.item_field]):
            for leaf, pick in leaves(f"{name}.{field.name}", field.type):
                yield leaf, each(member(i, pick))
    elif pa.types.is_struct(kind):
        for field in kind:
            for leaf, pick in leaves(f"{name}.{field.name}", field.type):
                yield leaf, member(field.name, pick)
    elif pa.types.is_nested(kind):
        for leaf, pick in leaves(name, kind.value_type):
            yield leaf, each(pick)
    else:
        yield name, lambda value: value.hex() if isinstance(value, bytes) else value


def each(pick: Pick) -> Pick:
    return lambda items: None if items is None else [pick(item) for item in items]


def member(key: str | int, pick: Pick) -> Pick:
    return lambda value: None if value is None else pick(value[key])


def read_columns(path: Path) -> dict[str, list[Any]]:
    """The rows of each leaf, as tests/unit/parquet_json.h gives them."""
    table = pq.read_table(path)
    return {
        leaf: [pick(row) for row in table[field.name].to_pylist()]
        for field in table.schema
        for leaf, pick in leaves(field.name, field.type)
    }
