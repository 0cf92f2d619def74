"""Nsight Systems' files, which are recognised and not read."""

from tracemill.readers.format import Refusal

_RECORD_AGAIN = "for a trace that tracemill reads, record the job with torch.profiler"

FORMATS = (
    Refusal(
        "nsight_report",
        lambda probe: (
            probe.head.startswith(b"NVIDIA Tegra Profiler Report")
            or probe.name.lower().endswith((".nsys-rep", ".qdrep"))
        ),
        "an Nsight Systems report, whose layout is not public. `nsys export --type sqlite REPORT` turns it into a "
        f"database for any SQLite client, which tracemill does not read either; {_RECORD_AGAIN}",
    ),
    Refusal(
        "nsight_export",
        lambda probe: probe.head.startswith(b"SQLite format 3\0") and b"StringIds" in probe.head,
        f"an Nsight Systems export, which is not read. Query it with any SQLite client; {_RECORD_AGAIN}",
    ),
)
