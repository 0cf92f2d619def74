-- Kernels that no rule recognises take a significant share of device time.
-- Only with device work.
SELECT run, NULL AS effect, printf(
    'Unrecognised kernels take %.0f%% of its device time, led by %s. They count as compute, but may be '
    || 'communication. Add rules for them with $TRACEMILL_RULES.', 100 * unknown_ns / device_ns, longest_unknown) AS finding
FROM stg_run_gaps
WHERE unknown_ns >= 0.1 * device_ns AND device_ns > 0;
