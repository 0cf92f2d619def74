-- One row per run with steps, place and op, with its calls and self time per step and rank, and its shapes. On the
-- device an op is the operator that launched the work. is_wait says that its time only follows that of others.
-- @stored: run
-- @needs: _op_sums, _profiled_ops
CREATE VIEW _run_ops AS
WITH counts AS (SELECT run, count(*) AS steps FROM _compared_steps WHERE step_id >= 0 GROUP BY run),
traced AS (
    SELECT run, place, op, sum(calls) / steps AS calls, sum(ns) / steps AS ns, bool_or(is_wait) IS TRUE AS is_wait
    FROM (
        SELECT run, source_id, place, op, calls, self_ns AS ns, activity IN ('sync', 'copy', 'collective') AS is_wait
        FROM _op_sums WHERE place = 'host' AND is_ranked AND NOT is_cold
        UNION ALL
        SELECT run, source_id, 'device', op, calls, ns, false
        FROM _operator_sums SEMI JOIN _compared_steps USING (source_id, step_id)
    )
    SEMI JOIN _compared_steps USING (source_id)
    JOIN counts USING (run)
    GROUP BY run, place, op, steps
)
SELECT traced.*, shapes
FROM traced
LEFT JOIN (
    SELECT run, op, list_sort(list_distinct(flatten(list(shapes))))[:threshold.listed_shapes()] AS shapes
    FROM _op_shapes JOIN (FROM timelines WHERE is_steady) USING (source_id)
    GROUP BY run, op
) USING (run, op)
UNION ALL
SELECT run, place, op, calls_per_step, mean_ns, false, NULL FROM _profiled_steps WHERE selection = 'usual';
