-- One row per piece of a replayed graph's work, with how many of its name that replay has run, itself included.
-- @needs: stg_graph_launches
CREATE VIEW stg_replayed_work AS
SELECT
    source_id, event_id, launch_id, name_key,
    row_number() OVER (PARTITION BY source_id, launch_id, name_key ORDER BY start_ns, event_id) AS repeat
FROM stg_device_work
WHERE activity = 'graph launch';
