-- One row per block of a memory snapshot, at the dump. Events give requested sizes, so these do too.
CREATE VIEW stg_snapshot_blocks AS
SELECT
    source_id, 'gpu:' || device AS device, address, stack_id, is_expandable,
    -- A block that was freed, and that another stream still uses, is held too.
    if(state <> 'inactive', coalesce(requested_bytes, size_bytes), 0) AS held_bytes,
    if(row_number() OVER (PARTITION BY source_id, segment) = 1, segment_bytes, 0) AS reserved_bytes,
    -- The tensors of a graph count as free, though each replay uses them.
    if(is_private_pool AND state = 'inactive', size_bytes, 0) AS pooled_bytes
FROM raw_memory_blocks;
