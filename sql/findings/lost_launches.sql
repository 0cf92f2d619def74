-- The trace has device work without its launches.
SELECT run, NULL AS effect, printf(
    'The trace lost launches: %,d of %,d kernels and copies have no launch, so they belong to no step or operator.',
    orphans, pieces) AS finding
FROM _capture_gaps
WHERE orphans >= threshold.lost_share() * pieces;
