"""Qualcomm QNN (QAIRT) profiles."""

import re

from tracemill.readers.files import Probe
from tracemill.readers.format import Format, Refusal

_ARTIFACT_TYPE = re.compile(rb'"artifact_type"\s*:\s*"(\w+)"')
# Without its header an optrace must still not pass for a Chrome trace, or its cycles would be read as time.
_HTP_EVENT = re.compile(rb'"(?:cyc/pkt|Cycles per Packet|HTP Op Type)"\s*:|"name"\s*:\s*"Core \d+ Overview"')


def _artifact_type(probe: Probe) -> bytes | None:
    match = probe.text.startswith(b"{") and _ARTIFACT_TYPE.search(probe.text)
    return match[1] if match else None


def _is_optrace(probe: Probe) -> bool:
    if artifact := _artifact_type(probe):
        return artifact == b"OP_TRACE"
    return probe.text.startswith((b"{", b"[")) and b'"ph"' in probe.text and bool(_HTP_EVENT.search(probe.text))


OPTRACE = Format("qnn_optrace", _is_optrace, "tracemill.readers.qnn.optrace:read")

OTHER_ARTIFACT = Refusal(
    "qnn_artifact",
    lambda probe: _artifact_type(probe) in (b"QHAS", b"RUN_TRACE", b"HTP_GRAPH"),
    "a QNN profile other than an optrace",
)

FORMATS: tuple[Format | Refusal, ...] = (OPTRACE, OTHER_ARTIFACT)
