"""Write `format_N.zip`, a small lake that has a file of every table. Run it once a format version, and never again.

The traces and vendor files are synthetic, but for the ETDump, which comes from tests/data/etdump.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import tracemill
from tracemill.lake.manifest import FORMAT_VERSION

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

import qaic_files as qaic  # noqa: E402
import qnn_files as qnn  # noqa: E402
import statistics_logs as statistics  # noqa: E402
from builders import kernel, launch, step, write_trace  # noqa: E402

TEXTS = {name: text for name, text in qnn.FILES.items() if name.startswith(("all/", "hub/"))} | {
    f"qaic/{qaic.SAMPLE}7.txt": qaic.statistics(),
    "runner/latency.txt": qaic.LATENCY,
    "runner/stdout.txt": qaic.RUNNER,
    "trainer/config.yaml": "training: {fp16: false, bf16: true}\n" + qaic.VERIFIER,
    "trainer/traces/mismatches/step_10/test_add.py": "raise SystemExit\n",
    f"stats/{statistics.rank_file(0)}": statistics.text_of({"fc_weight_max": statistics.jump(1, 30)}),
    "broken/a.json": '{"traceEvents": [x',
}


def write_dumps(dumps):
    for name, text in TEXTS.items():
        (dumps / name).parent.mkdir(parents=True, exist_ok=True)
        (dumps / name).write_text(text)
    events = [step(0, 0, 100), launch(1, 10), kernel("gemm", 20, 30, 1), step(1, 100, 120)]
    write_trace(dumps / "steps/rank0.json", events, 0)
    shutil.copytree(HERE.parent / "etdump/plainconv_qnn_simulated", dumps / "etdump")
    for run, last in (("reference", 4), ("target", 5)):
        (dumps / run).mkdir()
        for dtype in ("float16", "float32", "float64", "int32", "int64", "uint64"):
            np.save(dumps / run / f"{dtype}.npy", np.array([3, last], dtype))


with tempfile.TemporaryDirectory() as scratch:
    dumps, lake = Path(scratch, "dumps"), Path(scratch, "lake")
    write_dumps(dumps)
    tracemill.ingest(dumps, lake, batch=True, tags={"commit": "abc"})
    with tracemill.open(lake) as opened:
        opened.compare("reference", "target")
    for file in (lake / "views.sql", *lake.rglob("*.json")):
        file.write_text(file.read_text().replace(json.dumps(str(dumps.resolve()))[1:-1], "/dumps"))
    shutil.make_archive(str(HERE / f"format_{FORMAT_VERSION}"), "zip", lake)
