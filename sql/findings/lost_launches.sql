-- The trace has device work without its launches.
-- Only with device work.
SELECT run, NULL AS effect, printf(
    'The trace lost launches: %d of %d kernels and copies have no launch, so they belong to no step or operator.',
    orphans, pieces) AS finding
FROM stg_run_gaps
WHERE orphans >= 0.05 * pieces;
