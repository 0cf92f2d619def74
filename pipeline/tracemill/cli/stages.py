"""What `run` does after the ingest."""

from pathlib import Path

from tracemill.analysis.compare.command import compare
from tracemill.analysis.compare.options import CompareOptions
from tracemill.cli.run_pairs import split_pair
from tracemill.cli.summary import print_findings, print_summaries
from tracemill.cli.terminal import complain, say, tell
from tracemill.cli.tradeoffs import print_tradeoffs
from tracemill.cli.verdict import Verdict
from tracemill.errors import TracemillError, with_flags
from tracemill.lake.database import Database, Row
from tracemill.lake.store import Store


class Stages:
    def __init__(
        self, lake: Path | None, runs: list[str], pairs: list[str], prefix: str, memory_limit: int | None
    ) -> None:
        store = Store(lake)
        known = store.read().runs
        self._runs = runs
        self._pairs = [split_pair("--compare", "REFERENCE:TARGET", text, known, prefix) for text in pairs]
        self._database = Database(store, {*runs, *(name for pair in self._pairs for name in pair)}, memory_limit)
        self._compared: list[tuple[str, str]] = []
        self._findings: list[Row] | None = None

    def compare(self, jobs: int | None, scheduler: str | None) -> bool:
        """Whether every pair could be compared."""
        for reference, target in self._pairs:
            try:
                compare(self._database, reference, target, CompareOptions(), jobs, scheduler)
                self._compared.append((reference, target))
            except TracemillError as error:
                complain(with_flags(error))
        return len(self._compared) == len(self._pairs)

    def summarise(self) -> None:
        print_summaries(self._database, self._runs)
        for reference, target in self._compared:
            say()
            Verdict(self._database, reference, target).print()
            print_tradeoffs(self._database, reference, target)
        self._findings = self._database.rows("SELECT * FROM findings WHERE run IN ?", self._subjects())
        print_findings(self._findings)

    def report(self, output: Path | None) -> None:
        from tracemill.report.page import write_report

        tell(f"\nReport: {write_report(self._database, output, self._subjects(), findings=self._findings)}")

    def _subjects(self) -> list[str]:
        return [*self._runs, *(target for _, target in self._compared)]
