-- One row per launch of a graph. content is equal for replays of the same kernels, in whatever order they started.
-- @needs: stg_graph_call_names
CREATE VIEW stg_graph_launches AS
SELECT
    source_id, launch_id, min(launch_ns) AS launch_ns, min(event_id) AS event_id,
    hash(sum(name_key::HUGEINT)) AS content
FROM stg_device_work
WHERE activity = 'graph launch'
GROUP BY source_id, launch_id;
