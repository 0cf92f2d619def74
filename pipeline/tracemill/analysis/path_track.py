"""A trace's critical path as events, on a track of its own."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import count

from tracemill.lake.database import Database, Row

_TITLE = "Critical path"
# The path repeats other spans. With this category, it is not counted as work if the file is ingested again.
_CATEGORY = "restated"

_SEGMENTS = """
CREATE OR REPLACE TEMP TABLE export_path AS
SELECT
    source_id, start_ns, dur_ns, kind, coalesce(known_operator, name, kind) AS name, step,
    if(known_operator IS NULL, NULL, name) AS kernel, input_shapes, nullif(is_inferred, false) AS is_inferred,
    late_rank, wait_ns
FROM critical_path
LEFT JOIN (SELECT source_id, event_id, known_operator, input_shapes FROM stg_named_work) USING (source_id, event_id)
WHERE run = $1 AND source_id IN $2 AND ($3::BIGINT IS NULL OR step = $3)
ORDER BY source_id, start_ns
"""


def prepare_paths(database: Database, run: str, source_ids: list[str], step: int | None) -> None:
    """Find the paths of all the sources at once, for `path_events`."""
    database.rows(_SEGMENTS, run, source_ids, step)


def path_events(database: Database, source_id: str, used_pids: Collection[str]) -> Iterator[Row]:
    """Rows like those of `raw_trace_events`, in a process that sorts first. Members that they lack read as None."""
    # Perfetto takes pid 0 for the kernel's.
    pid = next(str(number) for number in count(1) if str(number) not in used_pids)

    def event(ph: str, name: str, arguments: Row, **members: object) -> Row:
        return defaultdict(lambda: None, ph=ph, name=name, pid=pid, tid=pid, args=json.dumps(arguments), **members)

    yield event("M", "process_name", {"name": _TITLE})
    yield event("M", "process_sort_index", {"sort_index": -1})
    yield event("M", "thread_name", {"name": _TITLE})
    sql = "SELECT * EXCLUDE (source_id) FROM export_path WHERE source_id = ? ORDER BY start_ns"
    for row in database.stream(sql, source_id):
        name, start_ns, dur_ns = row.pop("name"), row.pop("start_ns"), row.pop("dur_ns")
        known = {key: value for key, value in row.items() if value is not None}
        yield event("X", name, known, category=_CATEGORY, ts_ns=start_ns, dur_ns=dur_ns)
