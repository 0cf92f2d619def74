-- One row per span that marks a step: the user's marker if one was named, else a serving engine's, else the profiler's.
-- @needs: stg_span_names
CREATE VIEW stg_step_markers AS
WITH names AS MATERIALIZED (
    SELECT
        source_id, name_key, user_marker IS NULL AND serving_marker IS NOT NULL AS is_serving,
        coalesce(user_marker, serving_marker, split_part(name, '#', 1)) AS marker,
        if(user_marker IS NOT NULL OR role = 'step', try_cast(regexp_extract(name, '#([^#]*)$', 1) AS BIGINT), NULL)
            AS number,
        batches.* EXCLUDE (name_key)
    FROM (SELECT DISTINCT source_id, name_key FROM stg_name_counts)
    JOIN stg_span_names USING (name_key)
    JOIN stg_traces USING (source_id)
    LEFT JOIN stg_batches AS batches USING (name_key)
    WHERE CASE
        WHEN user_marker IS NOT NULL THEN regexp_matches(name, user_pattern)
        ELSE role = 'step' OR serving_marker IS NOT NULL OR (category = 'Session' AND name = 'model_run')
    END
    QUALIFY is_serving = bool_or(is_serving) OVER (PARTITION BY source_id)
),
found AS (
    SELECT source_id, event_id, thread_key, start_ns, start_ns + dur_ns AS end_ns,
        names.* EXCLUDE (source_id, name_key), marker = 'ProfilerStep' AS is_training
    FROM stg_host_spans JOIN names USING (source_id, name_key)
    UNION ALL BY NAME
    -- JAX's steps.
    SELECT source_id, event_id, thread_key, start_ns, end_ns, false AS is_serving, 'step_num' AS marker,
        try_cast(args ->> 'step_num' AS BIGINT) AS number, true AS is_training
    FROM stg_events JOIN stg_traces USING (run, source_id)
    WHERE user_marker IS NULL AND category IS NULL AND json_exists(args, 'step_num')
),
markers AS (
    SELECT *, if(is_serving, NULL, marker) AS series FROM found
    -- A marker inside another of its kind on its thread is part of that step.
    QUALIFY is_training OR coalesce(start_ns >= max(end_ns) OVER (PARTITION BY thread_key, series
        ORDER BY start_ns, end_ns DESC, event_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), true)
)
SELECT
    * EXCLUDE (number, place, interval_ns),
    coalesce(number, place) AS step,
    -- Work launched until then belongs to the step. A server samples its tokens just after the range has closed.
    end_ns + if(is_serving, coalesce(median(interval_ns) OVER (PARTITION BY source_id), 0), 0)::BIGINT AS until_ns,
    -- PyTorch numbers its steps without gaps, and closes a last one as it stops.
    marker = 'ProfilerStep' AS is_scheduled,
    marker = 'model_run' AND step = 0 AS is_cold
FROM (
    SELECT *, row_number() OVER in_order - 1 AS place, lead(start_ns) OVER in_order - start_ns AS interval_ns
    FROM markers
    WINDOW in_order AS (PARTITION BY source_id, series ORDER BY start_ns, event_id)
);
