-- One row per piece of device work, with the idle gap before it on its stream, and HolisticTraceAnalysis's cause for
-- it.
CREATE VIEW stg_idle_gaps AS
SELECT
    run, source_id, rank, device, stream, start_ns, end_ns,
    greatest(start_ns - free_since_ns, 0) AS gap_ns,
    CASE WHEN issued_ns > free_since_ns THEN 'host' WHEN gap_ns < 30000 THEN 'kernel' ELSE 'other' END AS cause
FROM (
    SELECT
        *,
        max(end_ns) OVER (PARTITION BY run, source_id, device, stream ORDER BY start_ns, event_id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS free_since_ns
    FROM stg_launched_work
);
