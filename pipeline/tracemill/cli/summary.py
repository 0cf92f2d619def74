"""Print the short summary of each run with which `run` ends. Every figure comes from a view."""

from collections import defaultdict
from collections.abc import Sequence

from tracemill.cli.terminal import print_rows, say, tell
from tracemill.display.units import duration, figure, iteration_time, plural, shortened_apart, size
from tracemill.lake.database import Database, Row

MOST_RUNS = 30
MOST_FINDINGS = 20

_QUERIES = {
    "runs": "SELECT * FROM runs",
    "iterations": "SELECT * FROM iteration_summary",
    "collectives": """
        SELECT run, collective, size_bytes, group_size, calls, mean_ns, busbw_p50_gb_s AS median_bus_bandwidth_gb_s
        FROM collective_summary
        QUALIFY row_number() OVER (PARTITION BY run ORDER BY total_ns DESC) <= 3 ORDER BY total_ns DESC""",
    "npu": "SELECT * FROM npu_summary QUALIFY row_number() OVER (PARTITION BY run ORDER BY source_id) <= 3",
    "ops": """
        SELECT run, place, op, calls, self_ns, total_cycles, share FROM top_ops
        QUALIFY place = min(place) OVER (PARTITION BY run)
            AND row_number() OVER (PARTITION BY run, place ORDER BY share DESC, op) <= 5
        ORDER BY share DESC, op""",
    "statistics": """
        SELECT run, count(DISTINCT layer) AS layers, count(DISTINCT step) AS steps FROM tensor_stats GROUP BY run""",
    "anomalies": "SELECT run, reason FROM first_anomaly",
    "verification": """
        SELECT run, count(*) FILTER (status = 'passed') AS passed, count(*) FILTER (status = 'failed') AS failed,
            count(*) FILTER (status = 'unverified') AS unverified
        FROM op_verification GROUP BY run""",
    "tensors": """
        SELECT run, count(*) AS tensors, count(*) FILTER (nan_count + inf_count > 0) AS nonfinite,
            list(DISTINCT dtype ORDER BY dtype) AS dtypes
        FROM tensors GROUP BY run""",
}


def print_summaries(database: Database, runs: Sequence[str]) -> None:
    shown = list(runs[:MOST_RUNS])
    facts: defaultdict[str, defaultdict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for topic, sql in _QUERIES.items():
        for row in database.rows(sql) if topic == "runs" or database.has_data_for(sql, runs) else ():
            facts[row.pop("run")][topic].append(row)
    for run in shown:
        say()
        _print_run(run, facts[run])
    if len(runs) > len(shown):
        tell(f"\n{len(runs) - len(shown):,} more runs are in the lake; see `tracemill runs`.")


def print_findings(findings: Sequence[Row]) -> None:
    if findings:
        say("\nFindings, largest effect first", "bold")
    for row in findings[:MOST_FINDINGS]:
        say(f"  {row['run']}: {row['finding']}")
    if len(findings) > MOST_FINDINGS:
        say(f"  {len(findings) - MOST_FINDINGS:,} more; see `tracemill show findings`.")


def _print_run(run: str, facts: defaultdict[str, list[Row]]) -> None:
    (about,) = facts["runs"]
    parts = [", ".join(about["formats"]), plural(about["files"], "file"), size(about["size_bytes"])]
    say(f"{run} ({', '.join(parts + ([plural(about['ranks'], 'rank')] if about['ranks'] else []))})", "bold")
    for row in facts["iterations"]:
        say(f"  Iteration: {_iteration(row)}")
    if "chrome_trace" in about["formats"] and not facts["iterations"]:
        say("  Iteration: no steps are marked. Name a span with --step-marker.")
    for row in facts["npu"]:
        say(f"  NPU: {_npu(row)}")
    for row in facts["tensors"]:
        nonfinite = f"; {row['nonfinite']:,} with NaN or infinity" if row["nonfinite"] else ""
        say(f"  Tensors: {row['tensors']:,} ({', '.join(row['dtypes'])}){nonfinite}")
    for row in facts["statistics"]:
        verdict = facts["anomalies"][0]["reason"] if facts["anomalies"] else "No anomaly."
        say(f"  Statistics: {plural(row['layers'], 'layer')} at {plural(row['steps'], 'step')}. {verdict}")
    for row in facts["verification"]:
        say(f"  Verified ops: {', '.join(f'{count:,} {status}' for status, count in row.items())}")
    if facts["collectives"]:
        say("  Collectives that took longest:")
        print_rows([row | {"collective": row["collective"] or "unknown"} for row in facts["collectives"]])
    if facts["ops"]:
        say(f"  Top {facts['ops'][0]['place']} ops:")
        names = shortened_apart(row["op"] or "" for row in facts["ops"])
        print_rows([row | {"place": None, "op": names[row["op"] or ""]} for row in facts["ops"]])


def _iteration(row: Row) -> str:
    figures = (("host", row["median_host_ns"]), ("device", row["median_device_ns"]))
    details = [f"{label} {duration(value)}" for label, value in figures if value is not None]
    return f"{iteration_time(row)} ({row['marker']}; {', '.join(details)})"


def _npu(row: Row) -> str:
    parts = []
    if row["timeline_cycles"] is not None:
        parts.append(f"{row['timeline_cycles']:,} cycles")
        parts.append(f"{figure(row['clock_mhz'])} MHz" if row["clock_mhz"] else "no clock in the capture")
    if row["dram_read_bytes"] is not None and row["dram_write_bytes"] is not None:
        rate = f" at {figure(row['dram_gb_s'])} GB/s" if row["dram_gb_s"] is not None else ""
        parts.append(f"DRAM {size(row['dram_read_bytes'])} read and {size(row['dram_write_bytes'])} written{rate}")
    return ", ".join(parts)
