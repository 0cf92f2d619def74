"""The lake as a library: `tracemill.open(path)`."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracemill.analysis.compare.options import DEFAULT_ATOL, DEFAULT_RTOL, CompareOptions
from tracemill.errors import unknown_name
from tracemill.lake.catalog import public_views
from tracemill.lake.database import Database
from tracemill.lake.store import LakePath, Store

if TYPE_CHECKING:
    import duckdb
    import polars as pl

    from tracemill.analysis.checking import CheckResult
    from tracemill.analysis.diff import Diff
    from tracemill.lake.values import Array
    from tracemill.report.chart import Chart


class Lake:
    """An open lake. Each call sees the latest commit, whichever process made it."""

    def __init__(
        self, lake: LakePath = None, *, runs: Collection[str] | None = None, memory_limit: str | int | None = None
    ) -> None:
        self.database = Database(Store(lake), runs, memory_limit)

    @property
    def path(self) -> Path:
        return self.database.store.root

    @property
    def connection(self) -> "duckdb.DuckDBPyConnection":
        """The DuckDB connection, with every view, as of the latest commit."""
        with self.database.current(None) as connection:
            return connection

    def sql(self, text: str, parameters: Sequence[object] | dict[str, object] | None = None) -> "pl.DataFrame":
        """Run a query. `parameters` fill its `?` or `$name` places."""
        import polars as pl

        with self.database.for_query(text, parameters) as connection:
            relation = connection.sql(text, params=parameters)
            frame: pl.DataFrame = pl.DataFrame() if relation is None else relation.pl()
            return frame

    def show(self, view: str, run: str | None = None) -> "pl.DataFrame":
        """A view's rows, for one run or for all."""
        return self.sql(*self.view_query(view, run))

    def view_query(self, view: str, run: str | None = None) -> tuple[str, list[object]]:
        """The SQL and parameters behind `show`."""
        if view not in public_views():
            raise unknown_name("view", view, public_views())
        if run is None:
            return f"SELECT * FROM {view}", []
        self.database.require_run(run)
        condition = "run = $1" if "run" in public_views()[view].columns else "$1 IN (reference_run, target_run)"
        return f"SELECT * FROM {view} WHERE {condition}", [run]

    def runs(self) -> "pl.DataFrame":
        return self.show("runs")

    def views(self) -> "pl.DataFrame":
        """Each view's name and description."""
        import polars as pl

        return pl.DataFrame([{"view": name, "description": view.description} for name, view in public_views().items()])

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

        The keywords are the options of `tracemill compare`; `mapping` takes reference names to target names.
        """
        from tracemill.analysis.compare.command import compare

        options = CompareOptions(
            atol, rtol, target_layout, precision, dict(mapping or {}), reference_timing, target_timing, baseline,
            padding, real_rows,
        )  # fmt: skip
        compare(self.database, reference, target, options, jobs, scheduler)
        return self.sql("SELECT * FROM op_precision WHERE reference_run = ? AND target_run = ?", [reference, target])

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

    def diff(self, base: str, new: str) -> "Diff":
        """What changed in speed between two runs: the iteration, bandwidths, and each op."""
        from tracemill.analysis.diff import diff

        return diff(self.database, base, new)

    def chart(self, name: str, *runs: str) -> "Chart":
        """One of the report's charts.

        Of one run: iterations, device_time, bandwidth, stragglers, ops, npu_cycles, npu_traffic, statistics.
        Of a reference and a target that were compared: sqnr, tradeoffs. Of a base and a new run: diff.
        """
        from tracemill.report.charts import one_chart

        return one_chart(self.database, name, runs)

    def report(
        self, output: LakePath = None, *, runs: Sequence[str] | None = None, diffs: Sequence[tuple[str, str]] = ()
    ) -> Path:
        """Write the HTML report, by default as `report.html` in the lake. Each of `diffs` is a base and a new run."""
        from tracemill.report.page import write_report

        chosen = [runs] if isinstance(runs, str) else runs
        return write_report(self.database, Path(output) if output else None, chosen, diffs)

    def export(
        self,
        run: str,
        output: LakePath = None,
        *,
        merge: bool = False,
        rank: int | None = None,
        step: int | None = None,
    ) -> list[Path]:
        """Write a run's traces as Chrome trace JSON, and return the files. See `tracemill export`."""
        from tracemill.analysis.export import export

        return export(self.database, run, Path(output) if output else None, merge=merge, rank=rank, step=step)

    def remove(self, *runs: str) -> None:
        """Forget runs, with their comparisons, and free their space. The dumps are not touched."""
        self.database.store.remove_runs(runs)

    def check(self, *, repair: bool = False) -> "CheckResult":
        """Verify this lake, as `tracemill.check` does."""
        from tracemill.analysis.checking import check

        return check(self.path, repair=repair)

    def close(self) -> None:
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
    """Open a lake: by default `$TRACEMILL_LAKE`, else `./lake`. With `runs`, the views show only those.

    Past `memory_limit` ("4GB", or bytes; by default `$TRACEMILL_MEMORY_LIMIT`), queries spill to disk.
    """
    return Lake(lake, runs=runs, memory_limit=memory_limit)
