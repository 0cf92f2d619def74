-- One row per event of an allocator, in a trace or a snapshot. Its kind is change (an allocation or a release), oom,
-- reserve (of a segment), or start (the state before a snapshot's history). Traces of 2021 have no totals, so theirs
-- are counted from the start.
-- @stored: source
-- @needs: stg_allocations, stg_snapshot_events
CREATE VIEW _allocations AS
SELECT
    run, source_id, rank, event_id, pid, tid, device, row_number() OVER so_far AS position, kind, ts_ns, change_bytes,
    coalesce(allocated_bytes, try_cast(sum(change_bytes) OVER so_far AS BIGINT)) AS allocated_bytes,
    reserved_bytes, stg_allocations.allocated_bytes IS NULL AS is_relative, operator AS op, address, asked_bytes,
    stack_id
FROM stg_allocations
LEFT JOIN (SELECT source_id, parent_id, operator FROM stg_enclosing_operators) USING (source_id, parent_id)
LEFT JOIN (SELECT source_id, parent_id, stack_id FROM stg_allocation_callers) USING (source_id, parent_id)
JOIN stg_traces USING (source_id)
WINDOW so_far AS (PARTITION BY source_id, device ORDER BY ts_ns, event_id)
UNION ALL BY NAME
SELECT run, rank, stg_snapshot_events.*, false AS is_relative, op
FROM stg_snapshot_events
LEFT JOIN (SELECT source_id, stack_id, op FROM stg_memory_stacks) USING (source_id, stack_id)
JOIN (SELECT run, source_id, rank FROM raw_sources) USING (source_id);
