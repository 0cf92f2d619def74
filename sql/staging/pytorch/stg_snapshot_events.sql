-- One row per event of a memory snapshot that changes a total or fails, and one at position 0 for the state before
-- them. The history starts late, so the totals are counted back from the state at the dump.
CREATE VIEW stg_snapshot_events AS
WITH history AS (
    SELECT
        source_id, 'gpu:' || device AS device, position, if(time_us > 0, time_us * 1000, NULL) AS ts_ns, address,
        stack_id, device_free_bytes, if(action = 'oom', size_bytes, NULL) AS asked_bytes,
        CASE action WHEN 'alloc' THEN size_bytes WHEN 'free_completed' THEN -size_bytes ELSE 0 END AS change_bytes,
        CASE
            WHEN action IN ('segment_alloc', 'segment_map') THEN size_bytes
            WHEN action IN ('segment_free', 'segment_unmap') THEN -size_bytes
            ELSE 0
        END AS reserve_bytes,
        CASE WHEN action = 'oom' THEN 'oom' WHEN change_bytes <> 0 THEN 'change' WHEN reserve_bytes <> 0 THEN 'reserve'
        END AS kind
    FROM raw_memory_events
    WHERE kind IS NOT NULL
),
starts AS (
    SELECT
        source_id, device, first_ns, coalesce(held, 0) - coalesce(changed, 0) AS start_bytes,
        coalesce(reserved, 0) - coalesce(grown, 0) AS start_reserved_bytes, pooled::BIGINT AS pooled_bytes,
        is_expandable
    FROM (
        SELECT
            source_id, device, sum(held_bytes) AS held, sum(reserved_bytes) AS reserved, sum(pooled_bytes) AS pooled,
            bool_or(is_expandable) AS is_expandable
        FROM stg_snapshot_blocks GROUP BY ALL
    )
    FULL JOIN (
        SELECT source_id, device, sum(change_bytes) AS changed, sum(reserve_bytes) AS grown, min(ts_ns) AS first_ns
        FROM history GROUP BY ALL
    ) USING (source_id, device)
)
SELECT
    events.* EXCLUDE (reserve_bytes), pooled_bytes, is_expandable,
    try_cast(start_bytes + sum(change_bytes) OVER so_far AS BIGINT) AS allocated_bytes,
    try_cast(start_reserved_bytes + sum(reserve_bytes) OVER so_far AS BIGINT) AS reserved_bytes
FROM (
    FROM history
    UNION ALL BY NAME
    SELECT source_id, device, 0 AS position, first_ns AS ts_ns, 'start' AS kind, 0 AS change_bytes, 0 AS reserve_bytes
    FROM starts
) AS events
JOIN starts USING (source_id, device)
WINDOW so_far AS (PARTITION BY source_id, device ORDER BY position ROWS UNBOUNDED PRECEDING);
