-- One row per launch inside a range, with the innermost annotation and module. Outside any annotation of its own
-- thread, a backward launch belongs to the annotation that called backward.
-- @needs: stg_launches, stg_captured_calls
CREATE VIEW stg_launch_ranges AS
WITH threads AS (
    SELECT DISTINCT threads.thread_key, ranges.thread_key AS range_key, kind
    FROM stg_threads AS threads
    JOIN (SELECT DISTINCT source_id, thread_key, kind FROM stg_ranges WHERE kind <> 'collective') AS ranges
        ON ranges.source_id = threads.source_id
        AND ranges.thread_key IN (threads.thread_key, if(kind = 'annotation', caller_key, NULL))
)
SELECT
    launches.source_id, launch_id, arg_max(label, range_key = launches.thread_key) FILTER (launches.kind = 'annotation')
        AS annotation,
    any_value(label) FILTER (launches.kind = 'module') AS module
FROM (
    FROM (
        SELECT source_id, launch_id, launch_ns, thread_key FROM stg_launches
        UNION ALL SELECT source_id, event_id, start_ns, thread_key FROM stg_captured_calls
    )
    JOIN threads USING (thread_key)
) AS launches
ASOF JOIN stg_innermost_ranges AS ranges ON ranges.thread_key = range_key AND ranges.kind = launches.kind
    AND launch_ns >= at_ns
WHERE launch_ns < until_ns
GROUP BY launches.source_id, launch_id;
