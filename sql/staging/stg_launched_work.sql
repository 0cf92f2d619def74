-- One row a piece of device work, with its launch and the step of that launch; NULL if that is not in the file. A
-- marker on the launching thread comes first, since a server can run several at once; else the one on any thread
-- counts, since backward has a thread of its own.
CREATE VIEW stg_launched_work AS
WITH markers AS (SELECT * FROM stg_step_markers),
-- Nearly always empty, which makes its join cheap.
concurrent AS (SELECT * FROM markers QUALIFY count(DISTINCT (pid, tid)) OVER (PARTITION BY run, source_id) > 1)
SELECT
    work.*,
    CASE WHEN launch_ns < own.end_ns THEN own.event_id WHEN launch_ns < other.end_ns THEN other.event_id END
        AS marker_id,
    CASE WHEN launch_ns < own.end_ns THEN own.step WHEN launch_ns < other.end_ns THEN other.step END AS step
FROM (SELECT * FROM stg_device_work LEFT JOIN stg_launches USING (run, source_id, correlation)) AS work
ASOF LEFT JOIN concurrent AS own
    ON own.source_id = work.source_id AND own.pid = launch_pid AND own.tid = launch_tid AND launch_ns >= own.start_ns
ASOF LEFT JOIN markers AS other ON other.source_id = work.source_id AND launch_ns >= other.start_ns;
