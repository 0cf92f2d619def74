-- One row per piece of device work, under its familiar name: that of its operator, or else its own. Collectives and
-- graph replays keep their own names, because a collective's operator is only a wrapper, and a replay's operator covers
-- the whole graph.
CREATE VIEW stg_named_work AS
SELECT
    run, source_id, event_id, marker, step, family, dur_ns, name AS kernel, module,
    if(kind = 'communication' OR contains(launch, 'GraphLaunch'), NULL, operator) AS known_operator,
    coalesce(known_operator, name) AS op,
    if(known_operator IS NULL, NULL, input_shapes) AS input_shapes,
    coalesce(if(known_operator IS NULL, NULL, operator_id), event_id) AS call_id
FROM stg_launched_work
JOIN stg_work_operators USING (run, source_id, event_id);
