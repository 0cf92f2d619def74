"""Collectives, shared bandwidth and copies. A byte a nanosecond is 1 GB/s."""

import random

import pytest

import tracemill
from builders import kernel, rows, span, write_trace

NCCL = "ncclDevKernel_SendRecv(ncclDevComm*, unsigned long)"


def collective(name="allreduce", elements=(1000, 1000), ts=1, dur=1, kernel_name=NCCL, **changes):
    """By default 4,000 bytes in 1 us, over four ranks, of which rank 5 is the second."""
    args = {
        "Collective name": name,
        "In msg nelems": elements[0],
        "Out msg nelems": elements[1],
        "Group size": changes.get("size", 4),
        "dtype": changes.get("dtype", "Float"),
        "In split size": changes.get("sent", "[]"),
        "Out split size": changes.get("received", "[]"),
        "Process Group Name": changes.get("group", "tp"),
        "Process Group Ranks": changes.get("ranks", "[4, 5, 6, 7]"),
    }
    return kernel(kernel_name, ts, dur, args=args)


def all_to_all(**changes):
    return collective("all_to_allv", **changes)


def gloo(name, dims, dtype="float"):
    return span(f"gloo:{name}", 1, 1, "user_annotation", args={"Input Dims": dims, "Input type": [dtype] * len(dims)})


def copy(name, dur, size, category="gpu_memcpy"):
    return kernel(name, 5, dur, category=category, args={"bytes": size, "memory bandwidth (GB/s)": 999})


# Each gives: collective, size_bytes, busbw_gb_s.
RULES = {
    "all_reduce": (collective(), ("all_reduce", 4000, 4 * 2 * 3 / 4)),
    "coalesced": (collective("allreduce_coalesced"), ("all_reduce", 4000, 6)),
    "all_gather": (collective("_allgather_base", (250, 1000)), ("all_gather", 4000, 3)),
    "reduce_scatter": (collective("_reduce_scatter_base", (1000, 250)), ("reduce_scatter", 4000, 3)),
    "gather": (collective("gather", (250, 1000)), ("gather", 4000, 3)),
    "scatter": (collective("scatter", (1000, 250)), ("scatter", 4000, 3)),
    "broadcast": (collective("broadcast"), ("broadcast", 4000, 4)),
    "reduce": (collective("_reduce_oop"), ("reduce", 4000, 4)),
    "send": (collective("send"), ("send", 4000, 4)),
    "recv": (collective("recv"), ("recv", 4000, 4)),
    "barrier": (collective("barrier"), ("barrier", None, None)),
    "group_of_one": (collective(size=1), ("all_reduce", 4000, 0)),
    "tiny": (collective(elements=(1, 1)), ("all_reduce", 4, 0.006)),
    "untimed": (collective(dur=0), ("all_reduce", 4000, None)),
    "huge": (collective(elements=(2**33, 2**33)), ("all_reduce", 2**35, 2**35 * 1.5 / 1000)),
    "bfloat16": (collective(dtype="BFloat16"), ("all_reduce", 2000, 3)),
    "float8": (collective(dtype="Float8_e4m3fn"), ("all_reduce", 1000, 1.5)),
    "unknown_dtype": (collective(dtype="Mystery"), ("all_reduce", None, None)),
    "rccl": (collective(kernel_name="void rcclGenericKernel<1, false>(ncclDevComm*)"), ("all_reduce", 4000, 6)),
    "no_args": (kernel("ncclKernel_AllReduce_RING_LL_Sum_float", 1, 1), (None, None, None)),
    "even": (all_to_all(), ("all_to_all", 4000, 3)),
    # It keeps 1 row of 10 for itself, and sends 900 elements; it gets 750.
    "splits_in_rows": (all_to_all(sent="[4, 1, 3, 2]"), ("all_to_all", 4000, 3.6)),
    # It sends 100 elements and gets 2000 - 700.
    "gets_more": (
        all_to_all(elements=(800, 2000), sent="[50, 700, 50, 0]", received="[1000, 700, 300, 0]"),
        ("all_to_all", 8000, 5.2),
    ),
    "sends_nothing": (
        all_to_all(elements=(0, 1000), sent="[0, 0, 0, 0]", received="[500, 0, 500, 0]"),
        ("all_to_all", 4000, 4),
    ),
    "cut_splits": (all_to_all(sent="[4, 1, ..., 2]", received="[1, 9, 0, 0]"), ("all_to_all", 4000, 3)),
    # The header says that rank 5 comes last, so it keeps 2 rows of 10.
    "cut_ranks": (all_to_all(sent="[4, 1, 3, 2]", ranks="[2, 3, ...]", group="ep"), ("all_to_all", 4000, 3.2)),
    "unknown_place": (all_to_all(sent="[4, 1, 3, 2]", ranks="[2, 3, ...]"), ("all_to_all", 4000, None)),
    "gloo_all_reduce": (gloo("all_reduce", [[10, 100]]), ("all_reduce", 4000, 4 * 2 * 7 / 8)),
    "gloo_all_gather": (gloo("all_gather", [[125]], "long int"), ("all_gather", 8000, 7)),
    "gloo_scalar": (gloo("broadcast", [[]]), ("broadcast", 4, 0.004)),
    "gloo_without_shapes": (gloo("all_reduce", []), ("all_reduce", None, None)),
}
GROUPS = [
    {"pg_name": "0", "backend_config": "cpu:gloo,cuda:nccl", "pg_size": 8, "ranks": list(range(8))},
    {"pg_name": "ep", "backend_config": "cuda:nccl", "pg_size": 4, "ranks": "[2, 3, 4, 5]"},
]
_generator = random.Random(1)
OVERLAPPING = [(_generator.randrange(1, 300), _generator.randrange(1, 20)) for _ in range(40)]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder, path = tmp_path_factory.mktemp("dumps"), tmp_path_factory.mktemp("lake")
    header = {"world_size": 8, "pg_config": GROUPS}
    write_trace(folder / "rules" / "5.json", [event for event, _ in RULES.values()], 5, distributedInfo=header)
    unsized = collective(ts=1, dur=1000, dtype="Mystery")
    write_trace(folder / "shared" / "0.json", [unsized, *(collective(ts=ts, dur=dur) for ts, dur in OVERLAPPING)], 0)
    write_trace(folder / "shared" / "1.json", [collective()], 1)
    write_trace(folder / "shared" / "2.json", [unsized], 2)
    write_trace(folder / "pooled" / "0.json", [collective(dur=1), collective(dur=2, group="dp")], 0)
    write_trace(folder / "pooled" / "1.json", [collective(dur=3), collective() | {"cat": "cpu_op"}], 1)
    copies = [
        copy("Memcpy HtoD (Pinned -> Device)", 1, 9000),
        copy("Memcpy HtoD (Pageable -> Device)", 9, "1000"),
        copy("Memcpy HtoD (Pinned -> Device)", 0, 64),
        copy("Memcpy DtoH (Device -> Host)", 4, None),
        copy("Memset (Device)", 2, 8000, "gpu_memset"),
        copy("__amd_rocclr_fillBufferAligned", 2, None, "kernel"),
        copy("MEMORY_COPY_DEVICE_TO_DEVICE", 2, 500, "kernel"),
    ]
    write_trace(folder / "copies" / "0.json", copies)
    tracemill.ingest(sorted(folder.iterdir()), path)
    opened = tracemill.open(path)
    yield opened
    opened.close()


@pytest.fixture(scope="module")
def by_rule(lake):
    found = rows(
        lake, "SELECT collective, size_bytes, busbw_gb_s FROM collectives WHERE run = 'rules' ORDER BY event_id"
    )
    return dict(zip(RULES, found, strict=True))


@pytest.mark.parametrize("rule", RULES)
def test_size_and_bus_bandwidth(by_rule, rule):
    assert by_rule[rule] == pytest.approx(RULES[rule][1])


def test_shared_bandwidth_counts_overlapping_time_once(lake):
    active_ns = 1000 * len({us for ts, dur in OVERLAPPING for us in range(ts, ts + dur)})
    shared = len(OVERLAPPING) * 6000 / active_ns
    mean = pytest.approx((shared + 6) / 2)

    assert rows(lake, "SELECT active_ns, shared_gb_s, run_mean_gb_s FROM shared_bandwidth WHERE run = 'shared'") == [
        (active_ns, pytest.approx(shared), mean),
        (1000, 6, mean),
        (None, None, mean),
    ]


def test_the_summary_pools_ranks_and_groups_and_counts_kernels_only(lake):
    (found,) = rows(
        lake,
        "SELECT kernel, calls, process_groups, mean_ns, algbw_mean_gb_s, busbw_mean_gb_s, busbw_p01_gb_s,"
        " busbw_p50_gb_s, busbw_p90_gb_s, busbw_p99_gb_s FROM collective_summary WHERE run = 'pooled'",
    )

    # Bus bandwidths of 2, 3 and 6; percentile p lies at place 2p among them.
    assert found == pytest.approx(("ncclDevKernel_SendRecv", 3, 2, 2000, 22 / 9, 11 / 3, 2.02, 3, 5.4, 5.94))


def test_a_copys_rate_comes_from_its_size_and_time(lake):
    assert rows(lake, "SELECT kind, gb_s FROM copies ORDER BY event_id") == [
        *[("HtoD", 9), ("HtoD", 1 / 9), ("HtoD", None), ("DtoH", None)],
        *[("fill", 4), ("fill", None), ("DtoD", 0.25)],
    ]


def test_copy_bandwidth_is_weighted_by_time(lake):
    assert rows(lake, "SELECT kind, calls, total_bytes, gb_s FROM copy_summary ORDER BY kind") == [
        ("DtoD", 1, 500, 0.25),
        ("DtoH", 1, None, None),
        ("HtoD", 3, 10_064, 1),
        ("fill", 2, 8000, 4),
    ]
