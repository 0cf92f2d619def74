"""Describe XLA's collectives as PyTorch's profiler describes its own."""

import re
from functools import lru_cache
from math import prod
from typing import Any

_COLLECTIVE = re.compile(r"all-reduce|all-gather|reduce-scatter|all-to-all|collective-(?:permute|broadcast)")
_SHAPE = re.compile(r"(\w+)\[([^\]]*)\]")
_DIMENSIONS = re.compile(r"(\d{1,18}(,\d{1,18}){0,31})?")
# [4,2]<=... is 4 groups of 2.
_SHORT_GROUPS = re.compile(r"replica_groups=\[\d+,(\d{1,9})\]<=")
_LISTED_GROUPS = re.compile(r"replica_groups=\{\{([\d,{}]+?)\}\}")
_DTYPES = {"pred": "Bool", "s8": "Char", "u8": "Byte", "s16": "Short", "u16": "UInt16", "s32": "Int", "u32": "UInt32"}
_DTYPES |= {"s64": "Long", "u64": "UInt64", "f16": "Half", "bf16": "BFloat16", "f32": "Float", "f64": "Double"}
_DTYPES |= {"c64": "ComplexFloat", "c128": "ComplexDouble"}


@lru_cache(maxsize=1024)
def collective_arguments(operation: str, text: str = "") -> dict[str, Any]:
    """From an op's name or category, and its HLO text if the file has that. Empty if it is no collective."""
    if not (found := _COLLECTIVE.match(operation)):
        return {}
    name, group_size = found[0].replace("-", "_"), _group_size(text)
    arguments = {"Collective name": name, "Group size": group_size}
    # A -done op is only the wait for the rest, so a size over its time would overstate the bandwidth.
    result, has_result, _ = text.partition(" = ")[2].partition(f" {found[0]}(")
    shapes = _SHAPE.findall(result) if has_result else []
    if len({dtype for dtype, _ in shapes}) == 1 and all(_DIMENSIONS.fullmatch(sizes) for _, sizes in shapes):
        dtype = shapes[0][0]
        outputs = sum(prod(map(int, filter(None, sizes.split(",")))) for _, sizes in shapes)
        arguments["dtype"] = "Float8_" + dtype[2:] if dtype.startswith("f8") else _DTYPES.get(dtype, dtype)
        if name == "all_gather":
            arguments |= {"In msg nelems": group_size and outputs // group_size, "Out msg nelems": outputs}
        elif name != "reduce_scatter":
            arguments |= {"In msg nelems": outputs, "Out msg nelems": outputs}
        elif group_size:
            arguments |= {"In msg nelems": outputs * group_size, "Out msg nelems": outputs}
    return {key: value for key, value in arguments.items() if value is not None}


def _group_size(text: str) -> int | None:
    if short := _SHORT_GROUPS.search(text):
        return int(short[1]) or None
    listed = _LISTED_GROUPS.search(text)
    sizes = {group.count(",") + 1 for group in listed[1].split("},{")} if listed else set()
    return sizes.pop() if len(sizes) == 1 else None
