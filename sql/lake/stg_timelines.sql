-- One row per source whose spans are a job's host and device work, whatever its format.
CREATE VIEW stg_timelines AS
SELECT *
FROM raw_sources
ANTI JOIN stg_qaic_files USING (run, source_id)
WHERE (properties -> 'base_time_ns') IS NOT NULL AND status IN ('ok', 'partial');
