-- One row per piece of device work, under the name that people know it by: its operator, else its own. A collective's
-- operator is only a wrapper, and one that replays a graph stands for all that is in it, so neither names its work.
CREATE VIEW stg_named_work AS
SELECT
    run, source_id, event_id, marker, step, family, dur_ns, name AS kernel, module,
    if(kind = 'communication' OR contains(launch, 'GraphLaunch'), NULL, operator) AS known_operator,
    coalesce(known_operator, name) AS op,
    if(known_operator IS NULL, NULL, input_shapes) AS input_shapes,
    coalesce(if(known_operator IS NULL, NULL, operator_id), event_id) AS call_id
FROM stg_launched_work
JOIN stg_work_operators USING (run, source_id, event_id);
