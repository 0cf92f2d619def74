-- One row a step marker or a piece of device work. They share a view so that a query that needs both searches the
-- files for markers once. For work, a marker on the launching thread comes first, since a server can run several at
-- once; else the one on any thread counts, since backward has a thread of its own.
CREATE VIEW stg_steps_and_work AS
WITH markers AS (SELECT * FROM stg_step_markers),
-- Nearly always empty, which makes its join cheap.
concurrent AS (SELECT * FROM markers QUALIFY count(DISTINCT (pid, tid)) OVER (PARTITION BY run, source_id) > 1)
SELECT
    work.*, false AS is_marker,
    CASE WHEN queued_ns < own.until_ns THEN own.event_id WHEN queued_ns < other.until_ns THEN other.event_id END
        AS marker_id,
    CASE WHEN queued_ns < own.until_ns THEN own.step WHEN queued_ns < other.until_ns THEN other.step END AS step,
    CASE WHEN queued_ns < own.until_ns THEN own.marker WHEN queued_ns < other.until_ns THEN other.marker END AS marker
-- ONNX Runtime records no launches, and a run waits for its kernels.
FROM (SELECT *, coalesce(launch_ns, if(tid = '-1', start_ns, NULL)) AS queued_ns FROM stg_device_work) AS work
ASOF LEFT JOIN concurrent AS own
    ON own.source_id = work.source_id AND own.pid = launch_pid AND own.tid = launch_tid AND queued_ns >= own.start_ns
ASOF LEFT JOIN markers AS other ON other.source_id = work.source_id AND queued_ns >= other.start_ns
UNION ALL BY NAME
SELECT * EXCLUDE (until_ns), true AS is_marker FROM markers;
