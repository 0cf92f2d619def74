-- One row per host span that has others inside it, with the nearest operator at or above it. To find an event's
-- operator, look up its parent_id here.
CREATE VIEW stg_owning_operators AS
WITH RECURSIVE parents AS MATERIALIZED (
    SELECT run, source_id, event_id, parent_id, role = 'operator' AND NOT starts_with(name, 'ProfilerStep#') AS is_operator
    FROM stg_spans
    SEMI JOIN (SELECT source_id, parent_id AS event_id FROM raw_trace_events WHERE ph IN ('X', 'B', 'i', 's'))
        USING (source_id, event_id)
),
others AS MATERIALIZED (SELECT * FROM parents WHERE NOT is_operator AND parent_id IS NOT NULL),
-- Walking down from the operators is short: few annotations, frames or calls lie inside one.
owned AS (
    SELECT run, source_id, event_id, event_id AS operator_id FROM parents WHERE is_operator
    UNION ALL
    SELECT others.run, others.source_id, others.event_id, operator_id
    FROM owned
    JOIN others ON others.source_id = owned.source_id AND others.parent_id = owned.event_id
)
SELECT * FROM owned;
