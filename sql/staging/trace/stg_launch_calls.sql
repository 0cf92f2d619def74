-- One row per call that should have launched work, with whether the trace has lost that work.
-- @needs: stg_span_names
CREATE VIEW stg_launch_calls AS
WITH calls AS MATERIALIZED (
    SELECT source_id, event_id, parent_id, correlation, start_ns
    FROM stg_runtime_calls
    WHERE activity IN ('launch', 'graph launch') AND correlation IS NOT NULL
),
launches AS (SELECT * FROM calls ANTI JOIN stg_captured_calls USING (source_id, event_id)),
-- A runtime launch can contain a driver launch, and the kernel refers to only one of the two.
outermost AS (
    SELECT launches.source_id, min(launches.start_ns) AS start_ns, bool_or(ran.correlation IS NOT NULL) AS has_work
    FROM launches
    LEFT JOIN (SELECT DISTINCT source_id, correlation FROM stg_device_spans) AS ran USING (source_id, correlation)
    LEFT JOIN calls AS outer_call ON outer_call.source_id = launches.source_id
        AND outer_call.event_id = launches.parent_id
    GROUP BY launches.source_id, coalesce(outer_call.event_id, launches.event_id)
),
-- What was launched behind the last recorded work while that ran was still queued, unless a sync returned afterwards.
tails AS (
    SELECT source_id, max(end_ns) AS last_ns, arg_max(correlation, end_ns) AS correlation
    FROM stg_device_spans
    GROUP BY ALL
)
SELECT
    source_id,
    NOT has_work AND (start_ns BETWEEN coalesce(launch_ns, start_ns) AND last_ns
        AND start_ns > coalesce(synced_ns, start_ns - 1)) IS NOT true AS is_lost
FROM outermost
LEFT JOIN (FROM tails LEFT JOIN (SELECT source_id, correlation, launch_ns FROM stg_launches)
    USING (source_id, correlation))
    USING (source_id)
LEFT JOIN (SELECT source_id, max(start_ns) AS synced_ns FROM stg_sync_calls GROUP BY ALL) USING (source_id);
