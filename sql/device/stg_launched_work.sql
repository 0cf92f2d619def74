-- One row per piece of device work, with its launch and the step of that launch; NULL if that is not in the file. A
-- step marker on the launching thread takes priority, since a server can run several steps at once. Otherwise a marker
-- on any thread counts, since backward has a thread of its own.
-- Stored per source.
-- Only with device work.
CREATE VIEW stg_launched_work AS
WITH work AS MATERIALIZED (SELECT * FROM stg_device_work),
markers AS MATERIALIZED (SELECT * FROM stg_step_markers),
concurrent AS (SELECT * FROM markers QUALIFY count(DISTINCT (pid, tid)) OVER (PARTITION BY run, source_id) > 1),
-- An ASOF join sorts all that it is given, so it gets few columns.
queued AS NOT MATERIALIZED (
    -- ONNX Runtime records no launches, and a run waits for its kernels.
    SELECT source_id, event_id, launch_pid, launch_tid, coalesce(launch_ns, if(tid = '-1', start_ns, NULL)) AS queued_ns
    FROM work
),
own AS (
    SELECT queued.source_id, queued.event_id, concurrent.event_id AS own_id
    FROM (SELECT * FROM queued SEMI JOIN concurrent USING (source_id)) AS queued
    ASOF JOIN concurrent
        ON concurrent.source_id = queued.source_id AND pid = launch_pid AND tid = launch_tid AND queued_ns >= start_ns
    WHERE queued_ns < until_ns
),
owners AS (
    SELECT queued.source_id, queued.event_id, if(queued_ns < until_ns, markers.event_id, NULL) AS other_id
    FROM queued
    ASOF JOIN markers ON markers.source_id = queued.source_id AND queued_ns >= start_ns
)
SELECT work.*, markers.event_id AS marker_id, step, marker
FROM work
LEFT JOIN own USING (source_id, event_id)
LEFT JOIN owners USING (source_id, event_id)
LEFT JOIN markers ON markers.source_id = work.source_id AND markers.event_id = coalesce(own_id, other_id);
