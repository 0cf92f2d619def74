-- One row per allocation, alive from start_position until just before end_position. One that is older than the history
-- starts at 0, and is known from its release or from the state at the dump.
-- @stored: source
-- @needs: _allocations
CREATE VIEW _memory_blocks AS
WITH changes AS (
    -- Addresses are reused. A second allocation ends the first too, since a profiler misses some threads' releases.
    SELECT
        source_id, device, address, position, ts_ns, change_bytes, stack_id, lag(position) OVER uses AS last_position,
        lead(position) OVER uses AS next_position, lead(ts_ns) OVER uses AS next_ns
    FROM _allocations
    WHERE change_bytes <> 0 AND address IS NOT NULL
    WINDOW uses AS (PARTITION BY source_id, device, address ORDER BY position)
),
held AS (SELECT source_id, device, address, held_bytes, stack_id FROM stg_snapshot_blocks WHERE held_bytes > 0),
blocks AS (
    SELECT
        source_id, device, address, change_bytes AS size_bytes, position AS start_position,
        next_position AS end_position, ts_ns AS start_ns, next_ns AS end_ns,
        -- With context="state", only the blocks at the dump have stacks.
        coalesce(changes.stack_id, if(next_position IS NULL, held.stack_id, NULL)) AS stack_id
    FROM changes LEFT JOIN held USING (source_id, device, address)
    WHERE change_bytes > 0
    UNION ALL
    SELECT source_id, device, address, -change_bytes, 0, position, NULL, ts_ns, NULL
    FROM changes WHERE change_bytes < 0 AND last_position IS NULL
    UNION ALL
    SELECT source_id, device, address, held_bytes, 0, NULL, NULL, NULL, stack_id
    FROM held ANTI JOIN changes USING (source_id, device, address)
)
SELECT
    blocks.*, op, coalesce(site, if(start_position = 0, '(older than the history)', '(no stack)')) AS site,
    -- A trace names a whole function, so its operators are kept apart.
    if(op <> site AND source_id IN (SELECT source_id FROM stg_traces), op || ' at ' || site, NULL) AS operator_site
FROM blocks
LEFT JOIN _memory_stacks USING (source_id, stack_id);
