"""The queries behind the timeline: which step is typical, and the bars of its lanes."""

from tracemill.report.drawing import WIDTH

# The lanes' labels take the rest of the width.
PIXELS = WIDTH - 40
# Shorter work than this cannot be told apart or pointed at, so it is merged, in stretches of twice that.
NARROW_PIXELS = 2
MOST_THREADS, MOST_STREAMS = 3, 6

TYPICAL_STEP = """WITH steps AS (
    SELECT
        parts.run, parts.source_id, rank, parts.marker, parts.step, from_ns, until_ns,
        coalesce(time_ns, step_ns) AS time_ns
    FROM stg_advised_steps AS parts
    LEFT JOIN (SELECT source_id, marker, start_ns + e2e_ns AS until_ns, time_ns FROM iterations)
        USING (source_id, marker, until_ns)
    JOIN (SELECT source_id, rank FROM raw_sources) USING (source_id)
    WHERE {chosen}
)
SELECT run, source_id, rank, marker, step, from_ns, until_ns
FROM (
    SELECT *, median(time_ns) OVER kind AS median_ns, sum(time_ns) OVER kind AS kind_ns
    FROM steps
    WINDOW kind AS (PARTITION BY run, marker)
)
-- Of a server's kinds of step, the one that takes most of the time.
QUALIFY row_number() OVER (
    PARTITION BY run ORDER BY kind_ns DESC, marker, abs(time_ns - median_ns), rank, from_ns, source_id) = 1"""

BARS = f"""WITH typical AS MATERIALIZED (
    -- The step whose time is nearest the median.
    SELECT *, (until_ns - from_ns) / {PIXELS} AS pixel_ns
    FROM (VALUES {{picked}}) AS picked(run, source_id, rank, marker, step, from_ns, until_ns)
),
path AS MATERIALIZED (
    SELECT segments.* FROM stg_path_segments AS segments JOIN typical USING (source_id)
    WHERE {{sources}} AND start_ns >= from_ns AND start_ns < until_ns
),
calls AS MATERIALIZED (SELECT * FROM stg_collective_traffic WHERE {{sources}}),
work AS MATERIALIZED (
    SELECT
        source_id, event_id, start_ns, end_ns, if(kind = 'fill', 'copy', kind) AS kind, device, stream,
        if(kind = 'communication', collective, known_operator) AS operator, kernel, input_shapes, module,
        if(kind = 'communication', 'communication', 'stream') AS place,
        concat(
            if(kind = 'communication', 'communication, ', ''),
            if(count(DISTINCT device) OVER (PARTITION BY source_id) > 1, 'device ' || device || ', ', ''),
            'stream ', stream
        ) AS lane
    FROM (SELECT * FROM stg_launched_work WHERE {{sources}}) AS work
    JOIN typical USING (source_id)
    LEFT JOIN (
        SELECT source_id, event_id, known_operator, kernel, input_shapes, module FROM stg_named_work WHERE {{sources}}
    ) USING (source_id, event_id)
    LEFT JOIN (SELECT source_id, event_id, collective FROM calls) USING (source_id, event_id)
    WHERE end_ns > from_ns AND start_ns < until_ns
),
-- As on the path, autograd's thread counts as the thread that called backward.
callers AS (SELECT source_id, launch_pid AS pid, launch_tid AS tid, caller_tid FROM stg_autograd_threads),
host AS MATERIALIZED (
    SELECT source_id, start_ns, end_ns, name, pid, coalesce(caller_tid, tid) AS tid, place
    FROM (
        SELECT source_id, start_ns, end_ns, name, pid, tid, 'host' AS place
        FROM stg_spans
        ANTI JOIN stg_step_markers USING (source_id, event_id)
        ANTI JOIN stg_unknown_spans USING (source_id, event_id)
        -- ONNX Runtime's session spans would hide the nodes inside them.
        WHERE {{sources}} AND role IN ('operator', 'runtime', 'other') AND category IS DISTINCT FROM 'Session'
        UNION ALL
        SELECT source_id, at_ns, least(until_ns, lead(at_ns) OVER (PARTITION BY source_id, pid, tid ORDER BY at_ns)),
            name, pid, tid, if(name IS NULL, NULL, 'ranges')
        FROM stg_innermost_ranges
        WHERE {{sources}} AND kind = 'annotation'
    )
    JOIN (SELECT source_id, from_ns, until_ns FROM typical) USING (source_id)
    LEFT JOIN callers USING (source_id, pid, tid)
    WHERE end_ns > from_ns AND start_ns < until_ns AND place IS NOT NULL
        AND NOT regexp_matches(coalesce(name, ''), '^(gloo:|ProfilerStep#)')
),
threads AS MATERIALIZED (
    SELECT
        source_id, pid, tid,
        row_number() OVER (PARTITION BY source_id ORDER BY sum(path_ns) DESC, count(*) DESC, pid, tid) AS thread,
        if(thread = 1, 'host', 'host thread ' || thread) AS thread_name
    FROM (
        SELECT source_id, pid, tid, 0 AS path_ns FROM host
        UNION ALL SELECT source_id, pid, tid, dur_ns FROM path WHERE kind IN ('host', 'launch')
    )
    GROUP BY source_id, pid, tid
),
spans AS (
    SELECT * EXCLUDE (event_id, device, stream) FROM work
    UNION ALL BY NAME
    SELECT source_id, start_ns, end_ns, place, thread, 'host' AS kind, name AS operator,
        thread_name || if(place = 'ranges', ' ranges', '') AS lane
    FROM host JOIN threads USING (source_id, pid, tid)
    UNION ALL BY NAME
    SELECT source_id, start_ns, start_ns + dur_ns AS end_ns, 'communication' AS place, 'communication' AS kind,
        'communication' AS lane, collective AS operator
    FROM calls WHERE backend = 'gloo'
    UNION ALL BY NAME
    SELECT
        path.source_id, path.start_ns, path.start_ns + dur_ns AS end_ns, path.kind,
        'path' AS place, 'critical path' AS lane,
        coalesce(operator, loader, if(path.kind = 'launch', name, NULL)) AS operator, kernel, input_shapes, module,
        coalesce(lane, thread_name) AS runs_on
    FROM path
    LEFT JOIN work ON work.source_id = path.source_id AND work.event_id = path.event_id
    LEFT JOIN threads
        ON (threads.source_id, threads.pid, threads.tid) = (path.source_id, path.pid, path.tid)
        AND path.kind IN ('host', 'launch')
),
-- A lane shows one thing at a time: the outermost operator, and of overlapping work the earlier.
flat AS (
    SELECT
        spans.* REPLACE (
            greatest(start_ns, from_ns, max(end_ns) OVER earlier) - from_ns AS start_ns,
            least(end_ns, until_ns) - from_ns AS end_ns
        ),
        end_ns - start_ns AS whole_ns, pixel_ns
    FROM spans JOIN typical USING (source_id)
    WINDOW earlier AS (PARTITION BY source_id, lane ORDER BY start_ns, end_ns DESC, operator, kernel
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
grouped AS (
    SELECT
        *, end_ns - start_ns >= {NARROW_PIXELS} * pixel_ns AS is_wide,
        sum(is_wide::INTEGER) OVER (PARTITION BY source_id, lane ORDER BY start_ns) AS wide_before,
        if(is_wide, -1, floor(start_ns / ({2 * NARROW_PIXELS} * pixel_ns))) AS stretch
    FROM flat
    WHERE end_ns > start_ns
),
by_name AS (
    SELECT
        source_id, place, lane, thread, wide_before, stretch, kind, operator, kernel, input_shapes, module, runs_on,
        min(start_ns) AS start_ns, max(end_ns) AS end_ns, sum(end_ns - start_ns) AS name_ns,
        sum(whole_ns) AS whole_ns, count(*) AS spans
    FROM grouped
    GROUP BY ALL
),
bars AS MATERIALIZED (
    SELECT
        source_id, place, lane, thread, min(start_ns) AS start_ns, max(end_ns) AS end_ns,
        sum(name_ns)::BIGINT AS busy_ns, sum(whole_ns)::BIGINT AS whole_ns, sum(spans)::BIGINT AS spans,
        max({{kind_ns: kind_ns, name_ns: name_ns, kind: kind, operator: operator, kernel: kernel,
            input_shapes: input_shapes, module: module, runs_on: runs_on}}) AS most
    FROM (
        SELECT *, sum(name_ns) OVER (PARTITION BY source_id, lane, wide_before, stretch, kind) AS kind_ns FROM by_name
    )
    GROUP BY source_id, place, lane, thread, wide_before, stretch
),
lanes AS (
    SELECT source_id, lane, count(*) OVER (PARTITION BY source_id) AS lanes
    FROM bars
    GROUP BY source_id, place, lane, thread
    QUALIFY coalesce(thread <= {MOST_THREADS},
        row_number() OVER (PARTITION BY source_id, place ORDER BY sum(busy_ns) DESC, lane) <= {MOST_STREAMS})
)
SELECT
    run, rank, marker, step, until_ns - from_ns AS step_ns, lanes, place, lane, start_ns, end_ns, busy_ns, whole_ns,
    spans, most.kind, most.operator, most.input_shapes, most.module, most.kernel, most.runs_on
FROM bars JOIN lanes USING (source_id, lane) JOIN typical USING (source_id)
UNION ALL BY NAME
SELECT run, marker, 'summary' AS place, kind, step_ns AS mean_ns, share
FROM critical_path_summary AS summary
WHERE {{chosen}} AND (run, marker) IN (SELECT (run, marker::VARCHAR) FROM typical)
ORDER BY run, place, lane, start_ns, kind"""
