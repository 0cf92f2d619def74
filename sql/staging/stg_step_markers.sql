-- One row a span that marks a step in a Chrome trace: the user's marker if one was named, else the profiler's.
CREATE VIEW stg_step_markers AS
-- The variables, which are set with the lake's files, spare a scan of every file for a branch that none can match.
WITH chosen AS NOT MATERIALIZED (
    SELECT source_id, properties ->> 'step_marker' AS user_marker
    FROM raw_sources
    WHERE (properties -> 'base_time_ns') IS NOT NULL
),
markers AS (
    SELECT run, source_id, rank, event_id, pid, tid, start_ns, end_ns,
        split_part(name, '#', 1) AS marker, try_cast(name[14:] AS BIGINT) AS number, name <> 'model_run' AS is_training
    FROM stg_spans JOIN chosen USING (source_id)
    WHERE user_marker IS NULL AND (starts_with(name, 'ProfilerStep#') OR name = 'model_run')
        AND if(name = 'model_run', category = 'Session', role <> 'bookkeeping')
    UNION ALL
    SELECT run, source_id, rank, event_id, pid, tid, start_ns, end_ns,
        'step_num', try_cast(args ->> 'step_num' AS BIGINT), true
    FROM stg_spans JOIN chosen USING (source_id)
    WHERE getvariable('has_uncategorised_spans') IS NOT false
        AND user_marker IS NULL AND category IS NULL AND json_exists(args, 'step_num')
    UNION ALL
    SELECT run, source_id, rank, event_id, pid, tid, start_ns, end_ns,
        user_marker, try_cast(name[length(user_marker) + 2:] AS BIGINT), user_marker = 'ProfilerStep'
    FROM stg_spans JOIN chosen USING (source_id)
    WHERE getvariable('has_user_markers') IS NOT false AND (name = user_marker OR starts_with(name, user_marker || '#'))
        AND role NOT IN ('bookkeeping', 'device')
    -- A marker inside another on its thread is part of that step.
    QUALIFY coalesce(start_ns >= max(end_ns) OVER (PARTITION BY run, source_id, pid, tid
        ORDER BY start_ns, end_ns DESC, event_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), true)
)
SELECT
    * EXCLUDE (number),
    coalesce(number, row_number() OVER (PARTITION BY run, source_id, marker ORDER BY start_ns, event_id) - 1) AS step
FROM markers;
