-- One row per step of a memory snapshot that ends within its history. Without numbered ranges, a step ends when the
-- optimizer's does, or else when backward() allocates the gradient of the loss.
-- @needs: raw_memory_events
CREATE VIEW stg_snapshot_steps AS
WITH ends AS (
    SELECT DISTINCT
        source_id, time_us * 1000 AS end_ns, regexp_replace(name, '#\d+$', '') AS marker,
        try_cast(regexp_extract(name, '#(\d+)$', 1) AS BIGINT) AS number, false AS is_backward
    FROM raw_memory_annotations
    JOIN (SELECT source_id, min(time_us) AS first_us FROM raw_memory_events GROUP BY ALL) USING (source_id)
    WHERE stage = 'END' AND time_us >= first_us
        AND regexp_matches(name, '^((ProfilerStep|MemoryStep)#\d+$|Optimizer\.step#)')
    UNION ALL
    SELECT DISTINCT source_id, time_us * 1000, stack_id::VARCHAR, NULL, true
    FROM raw_memory_events
    SEMI JOIN (
        SELECT source_id, stack_id FROM raw_memory_frames WHERE name IN ('_make_grads', 'backward') GROUP BY ALL
        HAVING count(DISTINCT name) = 2
    ) USING (source_id, stack_id)
    WHERE action = 'alloc' AND time_us > 0
),
markers AS (
    SELECT source_id, marker FROM ends GROUP BY source_id, marker, is_backward
    QUALIFY row_number() OVER (
        PARTITION BY source_id ORDER BY is_backward, count(number) DESC, count(*) DESC, marker) = 1
)
SELECT
    source_id, coalesce(number, row_number() OVER (PARTITION BY source_id ORDER BY end_ns) - 1) AS step, end_ns,
    is_backward
FROM ends
SEMI JOIN markers USING (source_id, marker);
