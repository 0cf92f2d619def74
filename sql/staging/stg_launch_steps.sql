-- One row a launch, with the step in which it was made. A marker on the launching thread comes first, since a
-- server can run several at once; else the one on any thread counts, since backward has a thread of its own.
CREATE VIEW stg_launch_steps AS
WITH markers AS (SELECT * FROM stg_step_markers)
SELECT
    launches.*,
    CASE WHEN launch_ns < own.end_ns THEN own.event_id WHEN launch_ns < other.end_ns THEN other.event_id END
        AS marker_id,
    CASE WHEN launch_ns < own.end_ns THEN own.step WHEN launch_ns < other.end_ns THEN other.step END AS step
FROM stg_launches AS launches
ASOF LEFT JOIN markers AS own
    ON own.source_id = launches.source_id AND own.pid = launch_pid AND own.tid = launch_tid
    AND launch_ns >= own.start_ns
ASOF LEFT JOIN markers AS other ON other.source_id = launches.source_id AND launch_ns >= other.start_ns;
