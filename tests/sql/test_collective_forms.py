"""The forms in which backends record a collective, and which of them can be matched across ranks."""

import pytest

from builders import kernel, launch, rows, span, write_trace

SEND_RECV = "ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)"


def call(name, inputs, outputs, **more):
    sizes = {"In msg nelems": inputs, "Out msg nelems": outputs}
    return {"Collective name": name, "Group size": 4, "dtype": "Float", "Process Group Name": "0"} | sizes | more


def test_sequence_numbers_match_ranks_whose_windows_differ(dumps, load):
    for rank, numbers in enumerate((range(0, 4), range(1, 5))):
        # Each call is longer than the one before, and rank 0 always waits 5 us.
        events = [
            kernel(SEND_RECV, 100 * n, 10 * n + 10 - 5 * rank, args=call("allreduce", 9, 9, Seq=n)) for n in numbers
        ]
        write_trace(dumps / f"{rank}.json", events, rank=rank)

    assert rows(load(dumps), "SELECT matched, wait_caused_ns FROM stragglers") == [(3, 0), (3, 15_000)]


@pytest.mark.parametrize(
    ("name", "args"),
    [
        (SEND_RECV, call("batch_op_issue", 9, 9)),
        (SEND_RECV, call("a_new_kind_of_call", 9, 9)),
        ("void deep_ep::internode_ll::dispatch<true>(void*)", {}),
    ],
)
def test_what_need_not_involve_the_whole_group_is_not_matched(dumps, load, name, args):
    for rank in (0, 1):
        write_trace(dumps / f"{rank}.json", [kernel(name, 1, 10 + 80 * rank, args=args)], rank=rank)

    assert rows(load(dumps), "SELECT total_ns, unmatched_ns FROM communication_time") == [(100_000, 100_000)]


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        # Off the root, 4 parts of 250 floats; the bus carries 3 of them in 1 us.
        (call("gather", 250, 0), ("gather", 4000, 3.0, None)),
        (call("scatter", 0, 250), ("scatter", 4000, 3.0, None)),
        (call("batch_op_issue", 250, 100), ("send_recv", 1000, 1.0, None)),
        (
            call("all_to_all_v_single", 1000, 400, **{"In split size": "[1000]", "Out split size": "[400]"}),
            ("all_to_all", 4000, 3.0, "assumed_even"),
        ),
    ],
)
def test_sizes_of_the_newer_nccl_backend(dumps, load, args, expected):
    lake = load(write_trace(dumps / "t.json", [kernel(SEND_RECV, 1, 1, args=args)], rank=1))

    assert rows(lake, "SELECT collective, size_bytes, busbw_gb_s, splits FROM collectives") == [expected]


def test_a_batch_takes_its_size_from_the_sends_and_receives_before_it(dumps, load):
    calls = [("send", 100), ("send", 200), ("recv", 250)]
    events = [
        span("record_param_comms", 10 * n, 5, args=call(name, size, size)) for n, (name, size) in enumerate(calls)
    ]
    for n, at in enumerate((40, 60), 1):
        events += [span("nccl:coalesced", at, 9, "user_annotation"), launch(n, at + 1), kernel(SEND_RECV, at + 9, 1, n)]

    found = rows(load(write_trace(dumps / "t.json", events)), "SELECT collective, size_bytes FROM collectives")

    assert found == [("send_recv", 300 * 4), ("send_recv", None)]


def test_a_sparse_tensors_dense_shape_is_not_its_size(dumps, load):
    args = {"Input Dims": [[1000]], "Input type": ["float"]}
    trace = write_trace(dumps / "t.json", [span("gloo:sparse_all_reduce", 1, 5, "user_annotation", args=args)])

    assert rows(load(trace), "SELECT collective, size_bytes, input_bytes FROM collectives") == [
        ("all_reduce", None, None)
    ]
