"""The library's typed results: summaries, findings, verdicts and their gates."""

import dataclasses
import inspect
import math
import re
import typing

import numpy as np
import pytest

import report_lakes
import tracemill
from builders import write_trace
from tracemill.lake.database import Database


@pytest.fixture
def job(dumps, load):
    """Three steps of 1 ms, on two ranks, of which rank 1 is 300 us late."""
    for rank in (0, 1):
        events = [event for number in range(3) for event in report_lakes.training_step(number, 300 * rank)]
        write_trace(dumps / f"{rank}.json", events, rank, distributedInfo={"world_size": 2})
    return load(dumps)


@pytest.fixture
def compared(tmp_path, load):
    """Eight layers, which are 10% too large from the sixth on."""
    values = np.random.default_rng(0).normal(size=(8, 256))
    np.savez(tmp_path / "good.npz", **{f"layer{n}": values[n] for n in range(8)}, fused=values[0])
    np.savez(tmp_path / "bad.npz", **{f"layer{n}": values[n] * (1.1 if n >= 5 else 1) for n in range(8)})
    lake = load(tmp_path / "good.npz", tmp_path / "bad.npz")
    lake.store_comparison("good", "bad")
    return lake


def test_a_summary_holds_what_the_run_has_and_no_more(job):
    summary = job.summary("dumps")

    assert (summary.files, summary.ranks, summary.tensors, summary.npu_inferences) == (2, 2, None, [])
    assert [(time.iteration_ns, time.basis) for time in summary.iterations] == [(1_000_000, "median period")]
    # 500 us on one rank, and 200 us on the late one.
    assert [(each.size_bytes, each.calls, each.mean_ns) for each in summary.collectives] == [(4_000_000, 6, 350_000)]
    assert (summary.ops[0].op, summary.ops[0].self_ns) == ("gemm", 3 * (300_000 + 600_000))
    assert job.summaries() == [summary]


def test_findings_are_the_views_rows(job):
    assert [dataclasses.asdict(each) for each in job.findings("dumps")] == job.show("findings").to_dicts() != []
    assert job.findings([]) == []


@pytest.mark.parametrize("call", ["summary", "findings"])
def test_a_misspelt_run_is_an_error(job, call):
    with pytest.raises(tracemill.UsageError, match="Did you mean 'dumps'"):
        getattr(job, call)("dumsp")


def test_a_verdict_names_the_fault_and_what_was_left_out(compared):
    verdict = compared.verdict("good", "bad")

    assert (verdict.fault.op, verdict.fault.sqnr_db) == ("layer5", pytest.approx(20))
    assert [pair.op for pair in verdict.around_fault(1)] == ["layer4", "layer5", "layer6"]
    assert {pair.op for pair in verdict.largest_errors(3)} == {"layer5", "layer6", "layer7"}
    assert [pair.op for pair in verdict.left_out["only_reference"]] == ["fused"]
    assert (verdict.matched_by, verdict.missing_passes) == ({"name": 8}, [])
    assert compared.tradeoffs("good", "bad") == []


@pytest.mark.parametrize(
    ("gates", "kinds"),
    [
        ({}, []),
        ({"min_sqnr": 19}, []),
        ({"min_sqnr": 21}, ["below_min_sqnr"]),
        ({"min_sqnr": math.nan}, ["below_min_sqnr"]),
        ({"fail_on_divergence": True}, ["fault"]),
    ],
)
def test_a_gate_gives_its_failure_as_a_value(compared, gates, kinds):
    verdict = compared.verdict("good", "bad")

    assert [failure.kind for failure in verdict.failures(**gates)] == kinds
    assert verdict.passes(**gates) == (not kinds)


def test_a_verdict_needs_a_comparison(compared):
    with pytest.raises(tracemill.UsageError, match="Compare them first"):
        compared.verdict("bad", "good")


def test_a_wrong_layout_and_an_assumed_precision_are_values(tmp_path, load):
    cube, noise = np.random.default_rng(0).normal(size=(2, 1, 8, 8, 8)).astype(np.float32)
    np.savez(tmp_path / "good.npz", conv=cube)
    np.savez(tmp_path / "turned.npz", conv=cube.transpose(0, 2, 3, 1).copy())
    np.savez(tmp_path / "noisy.npz", conv=cube + noise / 1000)
    lake = load(*(tmp_path / f"{run}.npz" for run in ("good", "turned", "noisy")))

    def verdict(target, **options):
        lake.store_comparison("good", target, tracemill.CompareOptions(**options))
        return lake.verdict("good", target)

    assert verdict("turned").pairs[0].has_wrong_layout
    assert not verdict("turned", target_layout="nhwc").pairs[0].has_wrong_layout
    assert verdict("noisy").comparison.is_precision_assumed
    assert not verdict("noisy", precision="float16").comparison.is_precision_assumed


def test_the_report_does_not_ask_again_for_results_that_it_is_given(job, monkeypatch):
    known = {"summaries": job.summaries(), "findings": job.findings()}
    expected = job.report().read_text("utf-8")
    asked, rows = [], Database.rows
    monkeypatch.setattr(Database, "rows", lambda self, sql, *a, **k: asked.append(sql) or rows(self, sql, *a, **k))

    assert job.report(**known).read_text("utf-8") == expected
    assert asked and not any(re.search(r"remedy.* FROM findings|FROM iteration_summary", sql) for sql in asked)


def test_a_query_is_streamed_or_saved(job, tmp_path):
    with job.stream("SELECT run, ranks FROM runs WHERE run = ?", ["dumps"]) as result:
        assert (result.columns, list(result.rows)) == (["run", "ranks"], [("dumps", 2)])
    job.save("SELECT run, ranks FROM runs", tmp_path / "runs.csv")

    assert (tmp_path / "runs.csv").read_text() == "run,ranks\ndumps,2\n"
    with pytest.raises(tracemill.UsageError, match="format="):
        job.save("FROM runs", tmp_path / "runs.txt")


def test_every_type_that_a_public_call_returns_is_exported():
    exported = {name: getattr(tracemill, name) for name in tracemill.__all__}
    foreign = {"pl": pytest.importorskip("polars"), "duckdb": pytest.importorskip("duckdb"), "Array": np.ndarray}

    def ours(hint):
        own = [hint] if inspect.isclass(hint) and hint.__module__.startswith("tracemill") else []
        return own + [kind for argument in typing.get_args(hint) for kind in ours(argument)]

    hints = [
        hint for kind in exported.values() if dataclasses.is_dataclass(kind) for hint in kind.__annotations__.values()
    ]
    members = [member for kind in exported.values() if inspect.isclass(kind) for member in vars(kind).values()]
    for call in filter(inspect.isfunction, [*exported.values(), *(getattr(each, "fget", each) for each in members)]):
        if not call.__name__.startswith("_"):
            hints.append(typing.get_type_hints(call, localns=exported | foreign).get("return"))

    assert {kind.__name__ for hint in hints for kind in ours(hint)} <= exported.keys()
