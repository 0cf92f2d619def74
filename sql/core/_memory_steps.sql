-- One row per step of a source with allocations. What happens between two steps counts towards the later one.
-- In a trace without marked steps, one ends when the optimizer's does.
-- @stored: source
-- @needs: _allocations
CREATE VIEW _memory_steps AS
WITH markers AS (
    SELECT source_id, marker FROM steps SEMI JOIN _allocations USING (source_id) GROUP BY source_id, marker
    QUALIFY row_number() OVER (PARTITION BY source_id ORDER BY count(*) DESC, marker) = 1
),
updates AS (
    SELECT source_id, name, start_ns + dur_ns AS end_ns
    FROM spans SEMI JOIN _allocations USING (source_id) ANTI JOIN markers USING (source_id)
    WHERE activity = 'optimizer'
),
optimizers AS (
    SELECT source_id, name FROM updates GROUP BY source_id, name
    QUALIFY row_number() OVER (PARTITION BY source_id ORDER BY count(*) DESC, name) = 1
)
SELECT source_id, step, start_ns + host_ns AS end_ns
FROM steps SEMI JOIN markers USING (source_id, marker)
WHERE NOT is_stub
UNION ALL
SELECT source_id, row_number() OVER (PARTITION BY source_id ORDER BY end_ns) - 1, end_ns
FROM updates SEMI JOIN optimizers USING (source_id, name)
UNION ALL BY NAME FROM stg_snapshot_steps;
