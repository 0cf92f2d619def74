-- One row a span that marks a step in a Chrome trace: the user's marker if one was named, else the profiler's.
CREATE VIEW stg_step_markers AS
-- A branch that no source can match joins to nothing, and so opens no file.
WITH chosen AS NOT MATERIALIZED (
    SELECT
        source_id, properties ->> 'step_marker' AS user_marker,
        coalesce((properties -> 'span_categories')::VARCHAR[], ['', 'Session']) AS categories
    FROM raw_sources
    WHERE (properties -> 'base_time_ns') IS NOT NULL
),
markers AS (
    SELECT run, source_id, rank, event_id, pid, tid, start_ns, end_ns,
        'ProfilerStep' AS marker, try_cast(name[14:] AS BIGINT) AS number, true AS is_training
    FROM stg_spans JOIN chosen USING (source_id)
    WHERE user_marker IS NULL AND starts_with(name, 'ProfilerStep#') AND role <> 'bookkeeping'
    UNION ALL
    SELECT run, source_id, rank, event_id, pid, tid, start_ns, end_ns,
        'step_num', try_cast(args ->> 'step_num' AS BIGINT), true
    FROM stg_spans JOIN chosen USING (source_id)
    WHERE user_marker IS NULL AND '' IN categories AND category IS NULL AND json_exists(args, 'step_num')
    UNION ALL
    SELECT run, source_id, rank, event_id, pid, tid, start_ns, end_ns, 'model_run', NULL, false
    FROM stg_spans JOIN chosen USING (source_id)
    WHERE user_marker IS NULL AND 'Session' IN categories AND category = 'Session' AND name = 'model_run'
    UNION ALL
    SELECT run, source_id, rank, event_id, pid, tid, start_ns, end_ns,
        user_marker, try_cast(name[length(user_marker) + 2:] AS BIGINT), user_marker = 'ProfilerStep'
    FROM stg_spans JOIN chosen USING (source_id)
    WHERE user_marker IS NOT NULL AND (name = user_marker OR starts_with(name, user_marker || '#'))
        AND role NOT IN ('bookkeeping', 'device')
    -- A marker inside another on its thread is part of that step.
    QUALIFY coalesce(start_ns >= max(end_ns) OVER (PARTITION BY run, source_id, pid, tid
        ORDER BY start_ns, end_ns DESC, event_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), true)
)
SELECT
    * EXCLUDE (number),
    coalesce(number, row_number() OVER (PARTITION BY run, source_id, marker ORDER BY start_ns, event_id) - 1) AS step
FROM markers;
