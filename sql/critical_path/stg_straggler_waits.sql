-- One row per straggler, with the share of all ranks' critical paths that is spent waiting for it.
-- Stored per run.
CREATE VIEW stg_straggler_waits AS
WITH on_path AS (
    SELECT
        run, last_rank AS rank,
        sum(greatest(least(arrived_ns - start_ns, dur_ns), 0) / dur_ns * step_share) AS on_path_share
    FROM stg_advised_path
    JOIN stg_late_arrivals USING (source_id, event_id)
    WHERE kind = 'communication'
    GROUP BY ALL
)
SELECT *
FROM (SELECT *, count(*) OVER (PARTITION BY run) AS ranks FROM stragglers)
LEFT JOIN on_path USING (run, rank)
WHERE is_straggler;
