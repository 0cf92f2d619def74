-- One row per source and device that has allocations, with its peak memory use and what was running at the peak.
-- A snapshot without a history has no peak. One that a later snapshot repeats in full has no row.
--
-- run                   The run's name.
-- source_id             Joins to sources.
-- rank                  The source's rank.
-- device                As in memory_timeline.
-- peak_allocated_bytes  The most memory that was in use at once.
-- peak_reserved_bytes   The most memory that the allocator reserved at any time.
-- is_relative           As in memory_timeline.
-- ts_ns                 When peak_allocated_bytes was first reached.
-- event_id              The allocation that reached it.
-- op                    The innermost operator at that allocation.
-- stack                 The operators, modules and annotations around it, outermost first. The innermost is often just
--                       aten::empty. For a snapshot, as in memory_allocations.
CREATE VIEW memory_peaks AS
WITH peaks AS (
    SELECT
        histories.run, histories.source_id, histories.rank, histories.device, peak_bytes, peak_reserved_bytes,
        histories.is_relative, if(is_snapshot, stack_id, NULL) AS stack_id, ts_ns, event_id, pid, tid, op
    FROM _memory_histories AS histories
    LEFT JOIN _allocations AS events ON events.source_id = histories.source_id
        AND events.device IS NOT DISTINCT FROM histories.device AND position = peak_position
),
around AS (
    SELECT
        peaks.source_id, peaks.event_id,
        list(name ORDER BY start_ns, dur_ns DESC, spans.event_id) AS stack,
        last(name ORDER BY start_ns, dur_ns DESC, spans.event_id) FILTER (role = 'operator') AS op
    FROM spans
    JOIN peaks USING (run, source_id, pid, tid)
    WHERE ts_ns BETWEEN start_ns AND start_ns + dur_ns AND (role IN ('operator', 'annotation') OR module IS NOT NULL)
    GROUP BY ALL
)
SELECT
    run, source_id, rank, device, peak_bytes AS peak_allocated_bytes, peak_reserved_bytes, is_relative, ts_ns,
    event_id, coalesce(around.op, _memory_stacks.op) AS op, coalesce(around.stack, _memory_stacks.stack) AS stack
FROM peaks
LEFT JOIN around USING (source_id, event_id)
LEFT JOIN _memory_stacks USING (source_id, stack_id)
ORDER BY run, rank, source_id, device;
