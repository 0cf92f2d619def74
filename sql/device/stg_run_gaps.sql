-- One row per run: stg_capture_gaps, over the traces that are not of its start-up.
CREATE VIEW stg_run_gaps AS
SELECT
    run, sum(COLUMNS('^(pieces|orphans|device_ns|unknown_ns|launches|idle_launches)$'))::BIGINT,
    max(longest_unknown).name AS longest_unknown
FROM stg_capture_gaps
ANTI JOIN stg_startup_sources USING (run, source_id)
GROUP BY run;
