-- One row per run, kind of step, place and op, with its self time per step and rank, so that captures of different
-- lengths can be compared. Work outside the steps is left out, and so are stubs. A trace with no steps counts as one
-- step. ExecuTorch's host ops leave out cold inferences, unless a method has no others.
--
-- run             The run's name.
-- place           As in op_times.
-- op              As in op_times.
-- steps           How many distinct steps or inferences the figures cover.
-- calls_per_step  How often it runs per step.
-- mean_ns         Its mean self time per step, counting 0 for steps without it.
-- stddev_ns       The standard deviation of that time across steps; NULL for one step, and where a profile has only
--                 sums.
-- mean_cycles     Its mean cycles per inference, on an NPU.
-- marker          As in iterations, which keeps prefill and decode apart; NULL for a trace without steps, and for NPUs.
-- Stored per run.
CREATE VIEW step_op_times AS
WITH markers AS MATERIALIZED (
    SELECT run, source_id, marker, step, start_ns, start_ns + host_ns AS end_ns FROM stg_trace_iterations WHERE NOT is_stub
),
steps AS (
    SELECT run, marker, step, count(*) AS copies, count(*) OVER (PARTITION BY run, marker) AS steps
    FROM markers GROUP BY run, marker, step
    UNION ALL
    SELECT run, NULL, NULL, count(*), 1
    FROM stg_timelines ANTI JOIN markers USING (run) GROUP BY run
),
spent AS (
    SELECT ops.run, 'host' AS place, op, self_ns,
        if(ops.start_ns < markers.end_ns, marker, NULL) AS marker, if(ops.start_ns < markers.end_ns, step, NULL) AS step
    FROM stg_host_ops AS ops
    ASOF LEFT JOIN markers ON markers.source_id = ops.source_id AND ops.start_ns >= markers.start_ns
    UNION ALL
    SELECT run, 'device', name, dur_ns, marker, step FROM stg_launched_work
),
by_step AS (
    SELECT spent.run, spent.marker, place, op, steps, count(*) / copies AS calls, sum(self_ns) / copies AS ns
    FROM spent
    JOIN steps ON steps.run = spent.run AND steps.step IS NOT DISTINCT FROM spent.step
        AND steps.marker IS NOT DISTINCT FROM spent.marker
    GROUP BY spent.run, spent.marker, place, op, spent.step, steps, copies
),
summed AS (
    SELECT * FROM stg_etdump_op_times
    JOIN (SELECT run, count(*) AS steps FROM stg_etdump_iterations GROUP BY run) USING (run)
    WHERE place = 'device'
    UNION ALL BY NAME SELECT *, calls AS steps FROM stg_qnn_op_times
    UNION ALL BY NAME SELECT *, calls AS steps FROM stg_qaic_op_times
    UNION ALL BY NAME SELECT * FROM stg_tensorrt_op_times
)
SELECT
    run, place, op, steps,
    sum(calls) / steps AS calls_per_step,
    sum(ns) / steps AS mean_ns,
    CASE WHEN steps > 1 THEN sqrt(greatest(sum(ns * ns) - sum(ns) * sum(ns) / steps, 0) / (steps - 1)) END AS stddev_ns,
    NULL::DOUBLE AS mean_cycles, marker
FROM by_step
GROUP BY run, marker, place, op, steps
UNION ALL
SELECT run, place, op, steps, calls / steps, self_ns / steps, NULL, total_cycles / steps, NULL FROM summed
UNION ALL
SELECT * EXCLUDE (selection), NULL FROM stg_etdump_step_times WHERE selection = 'usual';
