-- One row per run, with stg_capture_gaps summed over its traces, apart from start-up traces.
CREATE VIEW stg_run_gaps AS
SELECT
    run, sum(COLUMNS('^(pieces|orphans|device_ns|unknown_ns|launches|idle_launches)$'))::BIGINT,
    max(longest_unknown).name AS longest_unknown
FROM stg_capture_gaps
ANTI JOIN stg_startup_sources USING (run, source_id)
GROUP BY run;
