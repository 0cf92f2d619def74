"""The lake as a library: `tracemill.open(path)`."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracemill.analysis import queries
from tracemill.analysis.compare.options import DEFAULT_ATOL, DEFAULT_RTOL, CompareOptions
from tracemill.analysis.queries import format_named_by
from tracemill.analysis.runs import run_names, runs_query
from tracemill.analysis.statements import decoded_sql, is_complete, statements
from tracemill.display.formats import QueryResult, Writer
from tracemill.errors import LakeError
from tracemill.lake.build import Resources, update
from tracemill.lake.catalog import public_views
from tracemill.lake.connection import memory_limit_bytes, parse_size
from tracemill.lake.database import Database
from tracemill.lake.explanations import views_in
from tracemill.lake.parsing import Parameters
from tracemill.lake.store import LakePath, Store

if TYPE_CHECKING:
    import duckdb
    import polars as pl

    from tracemill.analysis.checking import CheckResult
    from tracemill.analysis.comparisons import Comparison
    from tracemill.analysis.diff import Diff
    from tracemill.analysis.findings import Finding
    from tracemill.analysis.inspection.result import Inspection
    from tracemill.analysis.plan import Check, Plan
    from tracemill.analysis.summary import RunSummary
    from tracemill.analysis.tradeoffs import Tradeoff
    from tracemill.analysis.trend import Trend
    from tracemill.analysis.verdict import Verdict
    from tracemill.analysis.what_if import Prediction
    from tracemill.lake.values import Array
    from tracemill.report.chart import Chart

# Besides the lake, what a front end needs to take SQL and options from a person.
__all__ = [
    "Lake",
    "decoded_sql",
    "format_named_by",
    "is_complete",
    "memory_limit_bytes",
    "open",
    "public_views",
    "statements",
    "views_in",
]


class Lake:
    """An open lake. Each call sees the latest commit, whichever process made it."""

    def __init__(
        self, lake: LakePath = None, *, runs: Collection[str] | None = None, memory_limit: str | int | None = None
    ) -> None:
        self.database = Database(Store(lake), runs, memory_limit)

    @property
    def path(self) -> Path:
        """The lake's folder."""
        return self.database.store.root

    @property
    def connection(self) -> "duckdb.DuckDBPyConnection":
        """The DuckDB connection, with every view, as of the latest commit."""
        with self.database.current(None) as connection:
            return connection

    def sql(self, text: str, parameters: Parameters = None) -> "pl.DataFrame":
        """Run a query. `parameters` fill its `?` or `$name` placeholders."""
        import polars as pl

        with self.database.for_query(text, parameters) as connection:
            relation = connection.sql(text, params=parameters)
            frame: pl.DataFrame = pl.DataFrame() if relation is None else relation.pl()
            return frame

    def stream(self, text: str, parameters: Parameters = None) -> AbstractContextManager[QueryResult]:
        """Run a query and stream its rows in bounded memory. Do not run another query inside the `with` block."""
        return queries.streamed(self.database, text, parameters)

    def save(
        self, text: str, output: str | Path, parameters: Parameters = None, *, format: str | Writer | None = None
    ) -> None:
        """Write a query's result to a file, atomically and in bounded memory.

        `format` is csv, json, markdown or parquet, and defaults to the file's extension. It can also be a function
        that writes a `QueryResult` to an open text file.
        """
        queries.save(self.database, text, parameters, Path(output), format)

    def unknown_runs(self, text: str) -> list[str]:
        """The run names that the SQL refers to but that are not in the lake."""
        return list(dict.fromkeys(run for each in statements(text) for run in self.database.unknown_runs(each)))

    def show(
        self, view: str, run: str | None = None, *, rank: int | None = None, step: int | None = None
    ) -> "pl.DataFrame":
        """A view's rows: all, or those of one run, rank or step."""
        return self.sql(*self.view_query(view, run, rank=rank, step=step))

    def view_query(
        self, view: str, run: str | None = None, *, rank: int | None = None, step: int | None = None
    ) -> tuple[str, list[object]]:
        """The SQL and parameters behind `show`."""
        return queries.view_query(self.database, view, {"run": run, "rank": rank, "step": step})

    def runs(self, tags: Mapping[str, str] | None = None) -> "pl.DataFrame":
        """The runs that have all of these tags."""
        return self.sql(*self.runs_query(tags))

    def runs_query(self, tags: Mapping[str, str] | None = None, *, brief: bool = False) -> tuple[str, list[object]]:
        """The SQL and parameters behind `runs`. `brief` leaves out the columns that would make a table wide."""
        return runs_query(self.database.store, tags or {}, brief)

    def run_names(self) -> list[str]:
        """The names of all runs in the lake, including any that `open(runs=...)` left out."""
        return run_names(self.path)

    def views(self) -> "pl.DataFrame":
        """Each view's name and description."""
        import polars as pl

        return pl.DataFrame([{"view": name, "description": view.description} for name, view in public_views().items()])

    def precompute(self, *, jobs: int | None = None, scheduler: str | None = None) -> None:
        """Build the stored tables that are missing, on the given workers. Otherwise the next query does so."""
        with self.database.current():
            self.database.build(jobs, scheduler)

    def summary(self, run: str) -> "RunSummary":
        """The summary that `tracemill run` prints for a run: iteration time, slowest collectives, top ops and so on."""
        return self.summaries([run])[0]

    def summaries(self, runs: Sequence[str] | None = None) -> "list[RunSummary]":
        """The summaries of the given runs, or of all runs, for about the cost of one summary."""
        from tracemill.analysis.summary import summaries_of

        return summaries_of(self.database, _listed(runs))

    def findings(self, runs: Sequence[str] | None = None) -> "list[Finding]":
        """The findings for the given runs, or for all runs. Numerical faults come first, then advice by its saving."""
        from tracemill.analysis.findings import findings_of

        return findings_of(self.database, _listed(runs))

    def compare(
        self,
        reference: str,
        target: str,
        *,
        atol: float = DEFAULT_ATOL,
        rtol: float = DEFAULT_RTOL,
        target_layout: str | None = None,
        precision: str | None = None,
        mapping: Mapping[str, str] | None = None,
        reference_timing: str | None = None,
        target_timing: str | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        baseline: str | None = None,
        padding: str | None = None,
        real_rows: int | None = None,
    ) -> "pl.DataFrame":
        """Pair two runs' tensors, store the result, and return its rows of `op_precision`.

        The keywords are the options of `tracemill compare`; `mapping` maps reference names to target names.
        """
        options = CompareOptions(
            atol, rtol, target_layout, precision, dict(mapping or {}), reference_timing, target_timing, baseline,
            padding, real_rows,
        )  # fmt: skip
        self.store_comparison(reference, target, options, jobs=jobs, scheduler=scheduler)
        return self.sql("SELECT * FROM op_precision WHERE reference_run = ? AND target_run = ?", [reference, target])

    def store_comparison(
        self,
        reference: str,
        target: str,
        options: CompareOptions | None = None,
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> None:
        """Compare two runs and store the result, like `compare`, but return no rows."""
        from tracemill.analysis.compare.command import compare

        compare(self.database, reference, target, options or CompareOptions(), jobs, scheduler)

    def _compare_once(self, reference: str, target: str) -> None:
        if not any((c.reference, c.target) == (reference, target) for c in self.database.store.read().comparisons):
            self.store_comparison(reference, target)

    def verdict(self, reference: str, target: str) -> "Verdict":
        """The verdict on a stored comparison. Its `passes` and `failures` apply the gates of `tracemill compare`."""
        from tracemill.analysis.verdict import verdict_on

        return verdict_on(self.database, reference, target)

    def inspect(
        self,
        reference: str,
        target: str,
        op: str | None = None,
        *,
        step: int | None = None,
        rank: int | None = None,
        call: int | None = None,
    ) -> "Inspection":
        """Where one tensor's error lies, and its cause. `op` defaults to the fault.

        Of the pairs that match the keywords it takes the worst. The runs are compared first if no comparison is stored.
        """
        from tracemill.analysis.inspection.command import inspect

        self._compare_once(reference, target)
        return inspect(self.database, reference, target, op, {"step": step, "rank": rank, "call": call})

    def save_mapping(self, reference: str, target: str, output: str | Path) -> None:
        """Write `Verdict.mapping` as JSON, to edit and give to `--map`."""
        from tracemill.analysis.outputs import drafted

        mapping = self.verdict(reference, target).mapping
        with drafted(Path(output), self.database.store) as draft:
            draft.write_text(json.dumps(mapping, indent=2) + "\n")

    def tradeoffs(self, reference: str, target: str) -> "list[Tradeoff]":
        """Time and error per op of a stored comparison, noisiest first. Ops that lack either are left out."""
        from tracemill.analysis.tradeoffs import tradeoffs_of

        return tradeoffs_of(self.database, reference, target)

    def plan(
        self,
        reference: str,
        target: str,
        *,
        keep: int | None = None,
        min_sqnr: float | None = None,
        max_slowdown: float | None = None,
        max_size: int | str | None = None,
        max_kl: float | None = None,
        check: "Check | None" = None,
    ) -> "Plan":
        """Choose which layers of a quantised model to keep in high precision, for one goal.

        `keep` is a number of layers, `min_sqnr` is the output's SQNR in dB, and `max_slowdown` is a percentage of
        the target's time. `max_size` is the whole model's size, in bytes or as "72MB", and `max_kl` is the logits' KL
        in nats. With `check`, an `OnnxCheck` or a `capture.TorchCheck`, the plan is applied, run, and changed until
        it meets the goal. The runs are compared first if no comparison is stored.
        """
        from tracemill.analysis.plan import plan, require_sensitivity
        from tracemill.analysis.plan_choice import Goal

        max_bytes = None if max_size is None else parse_size(max_size, "`max_size=`")
        goal = Goal(keep, min_sqnr, max_slowdown, max_bytes, max_kl)
        require_sensitivity(self.database, reference, target)
        self._compare_once(reference, target)
        return plan(self.database, reference, target, goal, check)

    def tensor(
        self,
        run: str,
        name: str,
        *,
        step: int | None = None,
        rank: int | None = None,
        call: int | None = None,
        file: str | None = None,
    ) -> "Array":
        """A tensor's values in its own dtype, or as float64 if they were dequantised.

        The keywords choose among tensors that share the name.
        """
        from tracemill.lake.tensors import load_tensor

        with self.database.current():
            return load_tensor(self.database, run, name, {"step": step, "rank": rank, "call": call, "file": file})

    def diff(self, base: str | Sequence[str], new: str, *, last: int | None = None) -> "Diff":
        """Compare the speed of a run with its baseline's: iteration time, bandwidth, and time per op.

        `base` is one or more runs, by name or by a pattern with `*`. Only the `last` of them count, by default 30.
        """
        from tracemill.analysis.diff import diff

        return diff(self.database, base, new, last)

    def trend(
        self, runs: Sequence[str] | None = None, *, tags: Mapping[str, str] | None = None, order_by: str | None = None
    ) -> "Trend":
        """Follow the figures of all runs, or of those named or tagged, and mark where they changed.

        `runs` may be patterns with `*`. They are ordered by time, or by the value of the tag `order_by`.
        """
        from tracemill.analysis.trend import trend

        return trend(self.database, _listed(runs) or (), tags or {}, order_by)

    def what_if(self, run: str, scales: Mapping[str, float] | Sequence[str]) -> "Prediction":
        """Predict a run's mean step with some durations scaled, by replaying it.

        `scales` maps PATTERN or PATTERN@RANK to a factor, or lists texts like `--scale`'s: PATTERN=FACTOR[@RANK].
        """
        from tracemill.analysis.what_if import what_if

        return what_if(self.database, run, scales)

    def chart(self, name: str, *runs: str) -> "Chart":
        """One of the report's charts.

        For one run: timeline, slowest_step, steps, iterations, serving, device_time, operators, roofline, bandwidth,
        stragglers, ops, memory, npu_cycles, npu_traffic, statistics.
        For a reference and a target that were compared: sqnr, tradeoffs, plan, and inspect, which shows the fault or
        an op that is named third. For a base and a new run: diff.
        For any runs, by default all: trend.
        """
        from tracemill.report.charts import one_chart

        return one_chart(self.database, name, runs)

    def report(
        self,
        output: LakePath = None,
        *,
        runs: Sequence[str] | None = None,
        diffs: Sequence[tuple[str, str]] = (),
        summaries: "Sequence[RunSummary]" = (),
        comparisons: "Sequence[Comparison]" = (),
        findings: "Sequence[Finding] | None" = None,
    ) -> Path:
        """Write the HTML report, by default as `report.html` in the lake. Each of `diffs` is a base and a new run.

        Pass `summaries`, `comparisons` or `findings` if you already have them, to avoid computing them again.
        """
        from tracemill.report.page import KnownResults, write_report

        known = KnownResults(summaries, comparisons, findings)
        return write_report(self.database, Path(output) if output else None, _listed(runs), diffs, known)

    def export(
        self,
        run: str,
        output: LakePath = None,
        *,
        merge: bool = False,
        rank: int | None = None,
        step: int | None = None,
        critical_path: bool = False,
    ) -> list[Path]:
        """Write a run's traces as Chrome trace JSON, and return the files. See `tracemill export`."""
        from tracemill.analysis.export import export

        path = Path(output) if output else None
        return export(self.database, run, path, merge=merge, rank=rank, step=step, critical_path=critical_path)

    def remove(self, *runs: str) -> None:
        """Remove runs and their comparisons from the lake, and free their space. The dumps are not touched."""
        store = self.database.store
        store.remove_runs(runs)
        # The others' rows are copied out of the batches that they shared with these runs, if there is room.
        with suppress(LakeError):
            update(store, Resources(memory_limit=self.database.memory_limit))
            store.sweep()

    def check(self, *, repair: bool = False) -> "CheckResult":
        """Verify this lake, as `tracemill.check` does."""
        from tracemill.analysis.checking import check

        return check(self.path, repair=repair)

    def close(self) -> None:
        """Close the lake's DuckDB connection. A `with` block does this on exit."""
        self.database.close()

    def __enter__(self) -> "Lake":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Lake at {self.path}: {len(self.database.store.read().runs)} runs>"

    def _repr_html_(self) -> str:
        from tracemill.report.tables import lake_summary

        return lake_summary(self.database)


def open(lake: LakePath = None, *, runs: Collection[str] | None = None, memory_limit: str | int | None = None) -> Lake:
    """Open a lake: by default `$TRACEMILL_LAKE`, else `./lake`. With `runs`, the views show only those runs.

    Queries spill to disk above `memory_limit`: a size such as "4GB", or bytes. It defaults to
    `$TRACEMILL_MEMORY_LIMIT`.
    """
    return Lake(lake, runs=runs, memory_limit=memory_limit)


def _listed(runs: Sequence[str] | None) -> Sequence[str] | None:
    return [runs] if isinstance(runs, str) else runs
