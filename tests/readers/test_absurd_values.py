"""One valid trace with absurd values must not make a view fail for the whole lake."""

import json
from itertools import product

import pytest

import tracemill
from builders import SAMPLES, kernel, launch, rows, span, step, write_trace
from tracemill.lake.catalog import public_views

DAY_US = 86_400 * 10**6
# In nanoseconds the largest of these lie just inside 64 bits, and just inside what the views accept.
TIMES = [0, -1, 30 * DAY_US, 2**62 // 1000, -(2**59 // 1000), 2**63 // 1000, -(2**63 // 1000), 1e300, float("nan")]
NUMBERS = [0, -1, 2**22, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63), 10**30, 1e308, float("inf"), float("nan")]
OTHERS = [
    None,
    True,
    "",
    "x\0",
    "\ud800",
    [],
    {},
    {"a": [1]},
    [None],
    [[None]],
    [2**63 - 1] * 2,
    [[2**63 - 1] * 40] * 2,
]
COLLECTIVE = {"In msg nelems": 8, "Out msg nelems": 8, "Group size": 2, "dtype": "Double", "Process Group Name": "0"}
KEYS = [*COLLECTIVE, "Collective name", "In split size", "Out split size", "Process Group Ranks", "Input Dims"]
KEYS += ["Input type", "bytes", "direction", "correlation", "step_num", "op_name", "Device Type", "Device Id", "Bytes"]
KEYS += ["Total Allocated", "Total Reserved"]


def of_every_kind(number, ts, dur, args, collective="allreduce"):
    message = COLLECTIVE | {"Collective name": collective} | (args if isinstance(args, dict) else {})
    return [
        step(number, ts, dur),
        span("aten::mm", ts, dur, args=args),
        span("gloo:all_gather", ts, dur, "user_annotation", args=args),
        span("train", ts, dur, None, args=args),
        span("conv_kernel_time", ts, dur, "Node", args=args),
        launch(number, ts, dur),
        kernel("gemm", ts, dur, number) | {"args": args},
        kernel("ncclDevKernel", ts, dur, number, args=message),
        kernel("Memcpy HtoD", ts, dur, number, category="gpu_memcpy", args=message),
        span("[memory]", ts, 0, "cpu_instant_event", args=args) | {"ph": "i", "id": args},
    ]


def write_absurd_times(folder):
    for rank, sign in enumerate((1, -1)):
        pairs = enumerate(product(TIMES[::sign], TIMES[::sign]))
        events = [event for number, (ts, dur) in pairs for event in of_every_kind(number, ts, dur, {})]
        events += [{"ph": "BE"[index % 2], "name": "pair", "ts": ts} for index, ts in enumerate(TIMES * 2)]
        write_trace(folder / f"times/{rank}.json", events, rank)
        # The clocks are as far apart as can be, one way at one collective and the other way at the next.
        early, late = (TIMES[4], TIMES[3])[::sign]
        events = of_every_kind(0, early, 5, {}) + of_every_kind(0, late, 5, {}, "broadcast")
        write_trace(folder / f"clocks/{rank}.json", [event for event in events if "Step" not in event["name"]], rank)


def write_absurd_arguments(folder):
    cases = [{key: value} for key in KEYS for value in NUMBERS + OTHERS] + NUMBERS + OTHERS
    cases += [dict.fromkeys(KEYS, value) for value in NUMBERS + OTHERS]
    cases += [{"Input Dims": value, "Input type": ["double"]} for value in OTHERS]
    cases += [{"In msg nelems": 2**40, "Out msg nelems": None, "Group size": 2**22}]
    kinds = ("allreduce", "allgather", "alltoall")
    numbered = enumerate(product(cases, kinds))
    events = [event for n, (args, kind) in numbered for event in of_every_kind(n, 10 * n, 5, args, kind)]
    events += [step(number, -10 * place, 5) for place, number in enumerate(NUMBERS, 1)]
    for rank in (0, 2**31 - 1):
        write_trace(folder / f"arguments/{rank}.json", events, rank, distributedInfo={"world_size": 2})


def write_absurd_headers(folder):
    for index, value in enumerate([*NUMBERS[3:], 10**19 - 1, *OTHERS]):
        group = dict.fromkeys(("pg_size", "ranks", "backend_config"), value) | {"pg_name": "0"}
        info = {"rank": value, "world_size": value, "pg_config": [group]}
        events = of_every_kind(0, 0, 5, {"Group size": None, "Input Dims": [[4]], "Input type": ["float"]})
        write_trace(folder / f"headers/info{index}.json", events, distributedInfo=info, host_name=value)
        if isinstance(value, int):
            write_trace(folder / f"headers/base{index}.json", events, baseTimeNanoseconds=value)
            write_trace(folder / f"headers/empty{index}.json", [], baseTimeNanoseconds=value)


def write_absurd_optraces(folder):
    original = json.loads((SAMPLES / "synthetic_optrace/optrace.json").read_text())
    for index, value in enumerate((2**63 - 2, -(2**63 - 2))):
        changes = [{"ts": value}, {"dur": value}, {"args": dict.fromkeys(("", "Dominant Path Cycles"), value)}]
        for number, change in enumerate(changes):
            events = [event | change if place % 2 else event for place, event in enumerate(original["traceEvents"])]
            write_trace(folder / f"optrace{index}{number}/optrace.json", events, header=original["header"])


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("absurd")
    for write in (write_absurd_times, write_absurd_arguments, write_absurd_headers, write_absurd_optraces):
        write(folder / "dumps")
    copies = [kernel("Memcpy HtoD", 0, 2, category="gpu_memcpy", args={"bytes": size}) for size in (6, -6, 2**62)]
    spans = [span("mm", 0, 3), span("mm", 0, 30 * DAY_US + 1), span("mm", 2**62 // 1000 + 1, 4)]
    write_trace(folder / "dumps/mixed/trace.json", spans + copies)
    write_trace(folder / "dumps/ages/trace.json", [kernel("gemm", 0, 30 * DAY_US)] * 4000)
    tracemill.ingest(sorted((folder / "dumps").iterdir()), folder / "lake", jobs=1)
    with tracemill.open(folder / "lake") as opened:
        yield opened


@pytest.mark.parametrize("view", public_views())
def test_every_column_of_every_view_can_be_computed(lake, view):
    assert lake.sql(f"SELECT * FROM {view}").columns == list(public_views()[view].columns)


def test_the_absurd_traces_are_in_the_lake(lake):
    failed = rows(lake, "SELECT run, message FROM sources WHERE status NOT IN ('ok', 'partial') ORDER BY run")

    assert {run for run, _ in failed} == {"ages", "headers"}
    assert "more than the limit of 5 years" in failed[0][1]
    assert all("baseTimeNanoseconds" in message for _, message in failed[1:])


def test_absurd_spans_stay_events_and_are_reported_but_not_counted(lake):
    assert rows(lake, "SELECT count(*) FROM events WHERE run = 'mixed' AND name = 'mm'") == [(3,)]
    assert rows(lake, "SELECT calls, total_ns FROM op_times WHERE run = 'mixed' AND op = 'mm'") == [(1, 3000)]
    assert rows(lake, "SELECT code, count FROM diagnostics WHERE run = 'mixed'") == [("absurd_time", 2)]


def test_an_absurd_size_is_unknown(lake):
    assert rows(lake, "SELECT size_bytes FROM copies WHERE run = 'mixed' ORDER BY event_id") == [(6,), (None,), (None,)]
