-- One row per span directly around a launch, a sync or an allocation, with the nearest operator at or above it and that
-- operator's inputs as written. Calls with the same signature have the same operator and inputs.
-- @needs: stg_launches, stg_sync_calls, stg_allocations, stg_captured_calls
CREATE VIEW stg_enclosing_operators AS
WITH RECURSIVE wanted AS MATERIALIZED (
    SELECT source_id, parent_id FROM stg_launches
    UNION SELECT source_id, parent_id FROM stg_sync_calls
    UNION SELECT source_id, parent_id FROM stg_allocations
    UNION SELECT source_id, parent_id FROM stg_captured_calls
),
others AS MATERIALIZED (
    SELECT source_id, event_id, parent_id
    FROM stg_host_spans ANTI JOIN (SELECT name_key FROM stg_span_names WHERE role = 'operator') USING (name_key)
    WHERE parent_id IS NOT NULL
),
-- Each walk up stops at the first operator, which is nearly always the parent itself.
ancestors AS (
    SELECT source_id, parent_id AS inner_id, parent_id AS event_id FROM wanted
    UNION ALL
    SELECT source_id, inner_id, parent_id FROM others JOIN ancestors USING (source_id, event_id)
)
SELECT
    source_id, inner_id AS parent_id, event_id AS operator_id, name AS operator,
    args ->> ['Input Dims', 'Input dims', 'Input type', 'Input Strides', 'Concrete Inputs'] AS inputs,
    hash(operator, inputs) AS signature, if(operator = 'aten::_local_scalar_dense', 'aten::item', operator)
        AS public_name
FROM stg_events JOIN ancestors USING (source_id, event_id)
WHERE role = 'operator' AND NOT starts_with(name, 'ProfilerStep#');
