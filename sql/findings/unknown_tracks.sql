-- The trace has tracks that look like a device's, and are not understood.
SELECT run, NULL AS effect, printf(
    '%.0f%% of what looks like device time is on tracks that tracemill does not understand, such as %s. It is '
    || 'left out of every figure.', 100 * busy_ns / (busy_ns + coalesce(device_ns, 0)), track) AS finding
FROM (SELECT run, sum(busy_ns) AS busy_ns, arg_max(track, (busy_ns, track)) AS track FROM unknown_tracks GROUP BY run)
LEFT JOIN stg_run_gaps USING (run)
WHERE busy_ns > 0.01 * coalesce(device_ns, 0);
