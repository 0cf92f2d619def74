-- One row per trace of a job's start-up, if the run also has a steady-state trace of that rank. Servers warm up and
-- capture their CUDA graphs with the device mostly idle, which says nothing of how they serve.
CREATE VIEW stg_startup_sources AS
WITH traces AS (
    SELECT
        run, source_id, rank,
        coalesce((properties ->> 'captures_graphs')::BOOLEAN, false)
            OR regexp_matches(parse_filename(path), 'graph_capture') AS is_startup
    FROM stg_timelines
)
SELECT run, source_id
FROM traces AS own
WHERE is_startup AND EXISTS (
    SELECT 1 FROM traces
    WHERE NOT is_startup AND run = own.run AND (rank IS NOT DISTINCT FROM own.rank OR own.rank IS NULL)
);
