-- One row per span that marks a step in a Chrome trace: the user's marker if one was named, else a serving engine's,
-- else the profiler's.
CREATE VIEW stg_step_markers AS
-- The variables, which are set with the lake's files, spare a scan of every file for a branch that none can match.
WITH chosen AS NOT MATERIALIZED (
    SELECT
        source_id, properties ->> 'step_marker' AS user_marker,
        coalesce(properties ->> 'step_pattern', '^' || regexp_escape(user_marker) || '(#.*)?$') AS user_pattern
    FROM raw_sources
    WHERE (properties -> 'base_time_ns') IS NOT NULL
),
user_names AS (
    SELECT *
    FROM (SELECT DISTINCT source_id, name FROM stg_spans WHERE getvariable('has_user_markers') IS NOT false)
    JOIN chosen USING (source_id)
    WHERE regexp_matches(name, user_pattern)
),
found AS (
    SELECT run, source_id, rank, event_id, pid, tid, start_ns, end_ns,
        rule_marker(name) IS NOT NULL AS is_serving,
        coalesce(rule_marker(name), split_part(name, '#', 1)) AS marker,
        if(marker = 'ProfilerStep', try_cast(name[14:] AS BIGINT), NULL) AS number,
        marker = 'ProfilerStep' AS is_training
    FROM stg_spans JOIN chosen USING (source_id)
    WHERE user_marker IS NULL AND CASE
        WHEN name = 'model_run' THEN category = 'Session'
        WHEN starts_with(name, 'ProfilerStep#') THEN role <> 'bookkeeping'
        WHEN category = 'user_annotation' THEN rule_is_marker(name)
    END
    QUALIFY is_serving = bool_or(is_serving) OVER (PARTITION BY run, source_id)
    UNION ALL
    SELECT run, source_id, rank, event_id, pid, tid, start_ns, end_ns,
        false, 'step_num', try_cast(args ->> 'step_num' AS BIGINT), true
    FROM stg_spans JOIN chosen USING (source_id)
    WHERE getvariable('has_uncategorised_spans') IS NOT false
        AND user_marker IS NULL AND category IS NULL AND json_exists(args, 'step_num')
    UNION ALL
    SELECT run, source_id, rank, event_id, pid, tid, start_ns, end_ns,
        false, user_marker, try_cast(regexp_extract(name, '#([^#]*)$', 1) AS BIGINT), user_marker = 'ProfilerStep'
    FROM stg_spans JOIN user_names USING (source_id, name)
    WHERE getvariable('has_user_markers') IS NOT false AND role NOT IN ('bookkeeping', 'device')
),
markers AS (
    SELECT * FROM found
    -- A marker inside another on its thread is part of that step.
    QUALIFY is_training OR coalesce(start_ns >= max(end_ns) OVER (PARTITION BY run, source_id, pid, tid
        ORDER BY start_ns, end_ns DESC, event_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), true)
)
SELECT
    * EXCLUDE (number),
    coalesce(number, row_number() OVER (PARTITION BY run, source_id, if(is_serving, NULL, marker)
        ORDER BY start_ns, event_id) - 1) AS step
FROM markers;
