-- One row per source that shows its job in a steady state. This excludes start-up traces and, if a server marks its
-- steps, traces without any steps.
CREATE VIEW stg_steady_sources AS
SELECT run, source_id
FROM raw_sources
ANTI JOIN stg_startup_sources USING (run, source_id)
LEFT JOIN (SELECT source_id, bool_or(is_serving) AS is_serving FROM stg_step_markers GROUP BY ALL) USING (source_id)
QUALIFY is_serving IS NOT NULL OR bool_or(is_serving) OVER (PARTITION BY run) IS NOT TRUE;
