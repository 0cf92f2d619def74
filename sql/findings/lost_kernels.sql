-- The trace has launches without their kernels.
SELECT run, NULL AS effect, printf(
    'The trace lacks kernels: %d of %d launches (%.0f%%) have no kernel, so the device was busier than it appears.',
    idle_launches, launches, 100 * idle_launches / launches) AS finding
FROM stg_run_gaps
WHERE idle_launches >= 0.05 * launches;
