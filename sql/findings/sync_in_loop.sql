-- The host waits for the device, which then sits idle until the host launches more work.
-- @needs: _advice
SELECT
    run, saving_share AS effect, 'The host stops to wait for the device, which then sits idle.' AS finding,
    concat(
        'It does so ', if(round(times) = 1, 'once', shown_number(round(times, if(times < 10, 1, 0)), 3) || ' times'),
        if(run IN (SELECT run FROM steps), ' per step', ''), ', mostly in ' || sync, '.',
        if(run IN (SELECT run FROM steps), '', ' No steps are marked, so that may belong to start-up.')
    ) AS evidence,
    saving_ns, saving_share, together_ns, remedy, sync AS culprit_op
FROM (FROM _advice WHERE fix = 'sync_in_loop')
JOIN (
    SELECT run, sum(syncs) / any_value(steps) AS times, arg_max(name, (blocked_ns, name)) AS sync
    FROM (
        SELECT syncs.run, name, steps, count(*) AS syncs, sum(blocked_ns) AS blocked_ns
        FROM syncs ASOF JOIN _advised_steps AS steps ON steps.source_id = syncs.source_id AND end_ns > from_ns
        WHERE end_ns <= until_ns AND blocked_ns > 0 AND waits_for IN ('device', 'stream', 'copy')
        GROUP BY ALL
    )
    GROUP BY run
) USING (run);
