-- One row per allocation, with its lifetime; from a memory snapshot, or a trace with profile_memory. An allocation that
-- several snapshots of a process record is listed under the latest.
--
-- run          The run's name.
-- source_id    Joins to sources.
-- rank         The source's rank.
-- device       As in memory_timeline.
-- address      Where it lies. Addresses are reused.
-- size_bytes   In a snapshot, the size that was requested; in a trace, that of the block.
-- start_ns     When it was allocated; NULL if it is older than the history, or the snapshot has no times.
-- end_ns       When it was released; NULL if it was not.
-- lifetime_ns  end_ns minus start_ns.
-- is_older     Whether it was allocated before the history began. A trace shows such a block only if it is released.
-- is_released  Whether it was released within the history.
-- step         The first step that ended after it was allocated.
-- site         The innermost file.py:line outside installed packages, else op, else the innermost line of a package.
--              In a trace, the line is the first of its function. Without a stack: (older than the history) or
--              (no stack).
-- op           The innermost operator that does more than allocate. A snapshot has it only with C++ frames.
-- stack        The frames, operators and annotations around it, outermost first.
CREATE VIEW memory_allocations AS
SELECT
    run, blocks.source_id, rank, device, address, size_bytes, start_ns, blocks.end_ns,
    blocks.end_ns - start_ns AS lifetime_ns, start_position = 0 AS is_older,
    blocks.end_position IS NOT NULL AS is_released, step, blocks.site, blocks.op, stack
FROM _memory_blocks AS blocks
JOIN _memory_histories USING (source_id, device)
LEFT JOIN _memory_stacks USING (source_id, stack_id)
ASOF LEFT JOIN _memory_steps AS steps ON steps.source_id = blocks.source_id AND start_ns <= steps.end_ns
-- The later snapshot has all that was alive when its history began.
WHERE repeated_ns IS NULL OR blocks.end_ns < repeated_ns;
