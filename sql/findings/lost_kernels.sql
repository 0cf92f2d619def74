-- The trace has launches without their kernels.
SELECT run, NULL AS effect, printf(
    'The trace lacks kernels: %,d of %,d launches (%.0f%%) have no kernel, so the device was busier than it appears.',
    idle_launches, launches, 100 * idle_launches / launches) AS finding
FROM _capture_gaps
WHERE launches > 0 AND idle_launches >= threshold.lost_share() * launches;
