-- One row per step of a memory snapshot that ends within its history. Without numbered ranges, a step ends when the
-- optimizer's does.
-- @needs: raw_memory_annotations
CREATE VIEW stg_snapshot_steps AS
WITH ends AS (
    SELECT DISTINCT
        source_id, time_us * 1000 AS end_ns, regexp_replace(name, '#\d+$', '') AS marker,
        try_cast(regexp_extract(name, '#(\d+)$', 1) AS BIGINT) AS number
    FROM raw_memory_annotations
    JOIN (SELECT source_id, min(time_us) AS first_us FROM raw_memory_events GROUP BY ALL) USING (source_id)
    WHERE stage = 'END' AND time_us >= first_us
        AND regexp_matches(name, '^((ProfilerStep|MemoryStep)#\d+$|Optimizer\.step#)')
),
markers AS (
    SELECT source_id, marker FROM ends GROUP BY source_id, marker
    QUALIFY row_number() OVER (PARTITION BY source_id ORDER BY count(number) DESC, count(*) DESC, marker) = 1
)
SELECT source_id, coalesce(number, row_number() OVER (PARTITION BY source_id ORDER BY end_ns) - 1) AS step, end_ns
FROM ends
SEMI JOIN markers USING (source_id, marker);
