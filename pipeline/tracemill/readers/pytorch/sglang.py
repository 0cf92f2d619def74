"""Read the folders of SGLang's dumper: one file a tensor, named by `key=value` pairs."""

import re
from collections import Counter, defaultdict

from tracemill.readers.format import Source
from tracemill.readers.pytorch.load import TorchFile
from tracemill.readers.sink import Sink
from tracemill.readers.tensors.writer import TensorWriter

# A value may itself hold, or end in, underscores.
_SEPARATOR = re.compile(r"___(?=[A-Za-z](?:(?!___)\w)*=)")
_OWN_KEYS = ("name", "step", "forward_pass_id", "rank", "dump_index")
# What `include_parallel_rank_in_filename` adds.
_RANK_TAGS = frozenset({"pp_rank", "tp_rank", "cp_rank", "ep_rank", "etp_rank"})


def read(source: Source, sink: Sink) -> None:
    labelled = [(file, _fields(file.path.stem)) for file in source.files]
    unwanted = {*_OWN_KEYS, *_redundant_tags([fields for _, fields in labelled])}
    calls: Counter[tuple[str, int | None, int | None]] = Counter()
    with TensorWriter(source, sink) as writer:
        for file, fields in sorted(labelled, key=lambda item: _number(item[1], "dump_index") or 0):
            name, suffix = fields.get("name", file.path.stem), _user_keys(fields, unwanted)
            step, rank = _step(fields), _number(fields, "rank")
            # Counted before reading, so that a damaged file does not renumber the calls after it.
            call = calls[name + suffix, step, rank]
            calls[name + suffix, step, rank] += 1
            labels = {"step": step, "rank": rank, "call": call, "seq": _number(fields, "dump_index")}
            with writer.reading(file), file.open() as stream:
                saved = TorchFile(stream, sink)
                saved.report_left_out(file.path.name)
                is_wrapped = "forward_pass_id" not in fields and all(
                    keys[:1] in (("value",), ("meta",)) for keys, _ in saved.tensors
                )
                for keys, node in saved.tensors:
                    if not is_wrapped or keys[0] == "value":
                        inner_keys = keys[1:] if is_wrapped else keys
                        saved.add(node, ".".join((name, *inner_keys)) + suffix, writer, **labels)


def _fields(stem: str) -> dict[str, str]:
    return {key: value for key, _, value in (part.partition("=") for part in _SEPARATOR.split(stem))}


def _number(fields: dict[str, str], key: str) -> int | None:
    text = fields.get(key, "")
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None


def _step(fields: dict[str, str]) -> int | None:
    """Counted from 0 in both versions, so that their dumps pair."""
    forward_pass = _number(fields, "forward_pass_id")
    return _number(fields, "step") if forward_pass is None else forward_pass - 1


def _redundant_tags(labels: list[dict[str, str]]) -> frozenset[str]:
    """The rank tags that `rank` already implies. Any other keeps the tensors of two processes apart."""
    values: defaultdict[tuple[str | None, str], set[str]] = defaultdict(set)
    for fields in labels:
        for tag in _RANK_TAGS.intersection(fields):
            values[fields.get("rank"), tag].add(fields[tag])
    return _RANK_TAGS - {tag for (_, tag), seen in values.items() if len(seen) > 1}


def _user_keys(fields: dict[str, str], unwanted: set[str]) -> str:
    pairs = [f"{key}={value}" for key, value in sorted(fields.items()) if key not in unwanted]
    pairs = [pair for pair in pairs if pair != "recompute_status=disabled"]
    return f"[{','.join(pairs)}]" if pairs else ""
