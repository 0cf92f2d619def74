-- One row per run, kind of step, batch, place and op, with its self time per step and rank, so that captures of any
-- lengths can be compared. Work outside the steps is left out, and so are stubs. A trace with no steps counts as one
-- step. Cold inferences are left out as in top_ops.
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
-- batch           As in iterations.
CREATE VIEW step_op_times AS
-- An ASOF join would sort every span. Each step is listed under the stretches of time that it touches instead.
WITH windows AS MATERIALIZED (
    SELECT
        source_id, step_id, start_ns AS from_ns,
        least(end_ns, lead(start_ns) OVER (PARTITION BY source_id ORDER BY start_ns, step_id)) AS until_ns,
        greatest((max(end_ns::DOUBLE) OVER own - min(start_ns) OVER own) / count(*) OVER own, 1) AS width_ns
    FROM _compared_steps
    WINDOW own AS (PARTITION BY source_id)
),
spent AS (
    SELECT run, source_id, step_id, 'host' AS place, name AS op, count(*) AS calls, sum(self_ns) AS ns
    FROM (
        SELECT *, floor(start_ns / width_ns)::BIGINT AS stretch
        FROM spans JOIN (SELECT DISTINCT source_id, width_ns FROM windows) USING (source_id)
        WHERE role IN ('operator', 'runtime', 'annotation', 'other')
    )
    JOIN (
        SELECT *, unnest(range(floor(from_ns / width_ns)::BIGINT, floor(until_ns / width_ns)::BIGINT + 1)) AS stretch
        FROM windows
    ) USING (source_id, stretch)
    WHERE start_ns >= from_ns AND start_ns < until_ns
    GROUP BY ALL
    UNION ALL
    SELECT run, source_id, coalesce(step_id, -1), 'device', name, count(*), sum(own_ns) FROM device_work GROUP BY ALL
),
by_step AS (
    SELECT run, marker, batch, place, op, steps, sum(calls) / copies AS calls, sum(ns) / copies AS ns
    FROM spent JOIN _compared_steps USING (run, source_id, step_id)
    GROUP BY run, marker, batch, place, op, step, steps, copies
)
SELECT
    run, place, op, steps,
    sum(calls) / steps AS calls_per_step,
    sum(ns) / steps AS mean_ns,
    CASE WHEN steps > 1 THEN sqrt(greatest(sum(ns * ns) - sum(ns) * sum(ns) / steps, 0) / (steps - 1)) END AS stddev_ns,
    NULL::DOUBLE AS mean_cycles, marker, batch
FROM by_step
GROUP BY run, marker, batch, place, op, steps
UNION ALL BY NAME
SELECT * EXCLUDE (selection, is_cold) FROM _profiled_steps WHERE selection = 'usual';
