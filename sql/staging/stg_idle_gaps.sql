-- One row a piece of device work and scope (its stream, or its whole device), with the idle gap before it. The gap is
-- the host's doing if the work had not been launched when it began.
CREATE VIEW stg_idle_gaps AS
WITH work AS NOT MATERIALIZED (
    SELECT * FROM stg_device_work LEFT JOIN stg_launches USING (run, source_id, correlation)
),
swept AS (
    SELECT
        *,
        max(end_ns) OVER (PARTITION BY scope, run, source_id, device, lane ORDER BY start_ns, event_id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS free_since_ns
    FROM (
        SELECT 'stream' AS scope, stream AS lane, * FROM work
        UNION ALL
        SELECT 'device', NULL, * FROM work
    )
)
SELECT
    scope, run, source_id, rank, device, stream, start_ns, end_ns, launch_ns,
    greatest(start_ns - free_since_ns, 0) AS gap_ns,
    CASE WHEN launch_ns > free_since_ns THEN 'host' WHEN gap_ns < 30000 THEN 'kernel' ELSE 'other' END AS cause
FROM swept;
