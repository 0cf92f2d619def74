-- One row per span directly around an allocation in a trace, with the spans around it. Equal stacks share a stack_id.
-- @needs: stg_allocations
CREATE VIEW stg_allocation_callers AS
WITH RECURSIVE callers AS (
    SELECT source_id, event_id AS inner_id, 0 AS depth, parent_id AS event_id, name_key
    FROM stg_host_spans
    SEMI JOIN (SELECT source_id, parent_id AS event_id FROM stg_allocations WHERE change_bytes >= 0)
        USING (source_id, event_id)
    UNION ALL
    SELECT source_id, inner_id, depth + 1, parent_id, stg_host_spans.name_key
    FROM stg_host_spans JOIN callers USING (source_id, event_id)
)
SELECT
    source_id, inner_id AS parent_id, (bit_xor(hash(name_key::VARCHAR || ' ' || depth)) >> 1)::BIGINT AS stack_id,
    list({depth: depth, name_key: name_key}) AS callers
FROM callers
SEMI JOIN (FROM stg_span_names WHERE role IN ('operator', 'annotation', 'frame')) USING (name_key)
GROUP BY ALL;
