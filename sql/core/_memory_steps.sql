-- One row per step of a source with allocations. What happens between two steps counts towards the later one.
-- @stored: source
-- @needs: _allocations
CREATE VIEW _memory_steps AS
WITH markers AS (
    SELECT source_id, marker FROM steps SEMI JOIN _allocations USING (source_id) GROUP BY source_id, marker
    QUALIFY row_number() OVER (PARTITION BY source_id ORDER BY count(*) DESC, marker) = 1
)
SELECT source_id, step, start_ns + host_ns AS end_ns
FROM steps SEMI JOIN markers USING (source_id, marker)
WHERE NOT is_stub
UNION ALL BY NAME FROM stg_snapshot_steps;
