-- One row per segment of the critical path. Host segments are split wherever the innermost operator or annotation
-- changes, and are named after it.
-- Stored per source.
CREATE VIEW stg_named_path AS
WITH on_host AS MATERIALIZED (SELECT * FROM stg_path_segments WHERE kind = 'host'),
spans AS MATERIALIZED (
    SELECT source_id, event_id, name, start_ns, end_ns, pid, coalesce(caller_tid, tid) AS tid
    FROM (SELECT *, pid AS launch_pid, tid AS launch_tid FROM stg_spans)
    LEFT JOIN stg_autograd_threads USING (source_id, launch_pid, launch_tid)
    ANTI JOIN stg_step_markers USING (source_id, event_id)
    WHERE (role IN ('operator', 'annotation', 'other')) IS TRUE AND dur_ns > 0 AND NOT starts_with(name, 'ProfilerStep#')
),
-- Threads are numbered, since these rows are sorted three times.
threads AS MATERIALIZED (
    SELECT *, row_number() OVER () AS thread FROM (SELECT DISTINCT source_id, pid, tid FROM on_host)
),
depths AS (
    SELECT thread, at_ns, change, event_id, sum(change) OVER in_order AS depth, row_number() OVER in_order AS place
    FROM (
        SELECT thread, event_id, end_ns, unnest([start_ns, end_ns]) AS at_ns, unnest([1, -1]) AS change
        FROM spans JOIN threads USING (source_id, pid, tid)
    )
    WINDOW in_order AS (PARTITION BY thread ORDER BY at_ns, change, end_ns DESC, event_id ROWS UNBOUNDED PRECEDING)
),
moments AS (
    -- After a span opens or closes, the innermost span is the last one that opened at the resulting depth.
    SELECT thread, at_ns, place, coalesce(last_value(if(change = 1, event_id, NULL) IGNORE NULLS)
        OVER (PARTITION BY thread, depth ORDER BY place ROWS UNBOUNDED PRECEDING), -1) AS span_id
    FROM depths
    UNION ALL BY NAME
    SELECT thread, unnest([start_ns, start_ns + dur_ns]) AS at_ns, unnest([0, -1]) AS place,
        unnest([start_ns, 1::BIGINT << 62]) AS segment_ns
    FROM on_host JOIN threads USING (source_id, pid, tid)
),
pieces AS (
    SELECT
        thread, at_ns, lead(at_ns) OVER in_order - at_ns AS piece_ns,
        last_value(span_id IGNORE NULLS) OVER in_order AS span_id, last_value(segment_ns IGNORE NULLS) OVER in_order AS start_ns
    FROM moments
    WINDOW in_order AS (PARTITION BY thread ORDER BY at_ns, place ROWS UNBOUNDED PRECEDING)
)
SELECT * EXCLUDE (blocked_ns, loader) FROM stg_path_segments WHERE kind <> 'host'
UNION ALL BY NAME
SELECT
    on_host.* EXCLUDE (blocked_ns, loader)
    REPLACE (spans.name AS name, spans.event_id AS event_id, at_ns AS start_ns, piece_ns AS dur_ns)
FROM pieces
JOIN threads USING (thread)
JOIN on_host USING (source_id, pid, tid, start_ns)
LEFT JOIN spans ON spans.source_id = on_host.source_id AND spans.event_id = span_id AND at_ns < spans.end_ns
WHERE piece_ns > 0;
