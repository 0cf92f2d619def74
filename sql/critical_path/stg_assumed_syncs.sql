-- One row per thread and step that outlasts its device work, in traces whose profiler records no syncs. The step is
-- taken to have waited for that work, and so are the threads that launch on its behalf.
CREATE VIEW stg_assumed_syncs AS
WITH work AS MATERIALIZED (
    SELECT run, source_id, marker_id, event_id, end_ns, launch_pid, launch_tid
    FROM stg_launched_work
    WHERE dur_ns > 0 AND marker_id IS NOT NULL
        AND source_id IN (SELECT source_id FROM raw_sources WHERE (properties ->> 'omits_syncs') = 'true')
),
awaited AS (
    SELECT run, source_id, pid, tid, work_id, resumed_ns
    FROM (
        SELECT run, source_id, marker_id AS event_id, arg_max(work.event_id, end_ns) AS work_id, max(end_ns) AS resumed_ns
        FROM work
        GROUP BY run, source_id, marker_id
    )
    JOIN stg_step_markers USING (run, source_id, event_id)
    WHERE resumed_ns <= end_ns
)
SELECT run, source_id, launch_pid, launch_tid, work_id, resumed_ns
FROM awaited
JOIN (SELECT source_id, launch_pid, launch_tid FROM work UNION SELECT source_id, pid, tid FROM awaited) USING (source_id);
