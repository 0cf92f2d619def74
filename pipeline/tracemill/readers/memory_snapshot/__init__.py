"""The pickles of `torch.cuda.memory._dump_snapshot`."""

import re

from tracemill.readers.format import Format, Refusal
from tracemill.readers.ranks import rank_hints
from tracemill.storage.compression import compression_of
from tracemill.storage.files import Probe

_DICT = re.compile(rb"\x80[\x02-\x05](?:\x95.{8})?\}", re.DOTALL)
_KEYS = re.compile(
    rb"(?:\x0d|\0)device_traces|(?:\x08|\0)segments.{1,9}\].{0,400}(?:total_size|allocated_size)", re.DOTALL
)


def _is_snapshot(probe: Probe) -> bool:
    head = probe.head
    # A pickle of these protocols starts with 0x80, which no text does. Asking for the text first notes a cut.
    if compression_of(head) and probe.text and not probe.text[:1].isascii():
        head = next(probe.file.blocks(len(head) + 4096), b"")
    return bool(_DICT.match(head) and _KEYS.search(head))


FORMATS: tuple[Format | Refusal, ...] = (
    Format("memory_snapshot", _is_snapshot, "tracemill.readers.memory_snapshot.reader:read", hints=rank_hints),
)
