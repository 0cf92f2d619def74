-- One row per run, kind of step and op of device_work, with the columns of step_op_times: once over all its shapes, and
-- once per shape (by_shape) with the shapes in its name.
CREATE VIEW _step_operator_times AS
WITH by_step AS (
    SELECT
        run, marker, batch, by_shape, concat_ws(' ', coalesce(common_operator, op), if(by_shape, shapes, NULL))
            AS label,
        steps,
        sum(calls) / copies AS calls, sum(ns) / copies AS ns, bool_or(is_operator) AS is_operator,
        bool_or(shapes IS NOT NULL) AS has_shapes
    FROM (SELECT * REPLACE (coalesce(step_id, -1) AS step_id) FROM _operator_sums)
    JOIN _compared_steps USING (run, source_id, step_id)
    LEFT JOIN _signatures USING (source_id, signature)
    CROSS JOIN (VALUES (false), (true)) AS groupings(by_shape)
    GROUP BY run, marker, batch, by_shape, label, step, steps, copies
)
SELECT
    run, 'device' AS place, label AS op, steps,
    sum(calls) / steps AS calls_per_step,
    sum(ns) / steps AS mean_ns,
    CASE WHEN steps > 1 THEN sqrt(greatest(sum(ns * ns) - sum(ns) * sum(ns) / steps, 0) / (steps - 1)) END AS stddev_ns,
    NULL::DOUBLE AS mean_cycles, marker, batch, by_shape, bool_or(is_operator) AS is_operator,
    bool_or(has_shapes) AS has_shapes
FROM by_step
GROUP BY run, marker, batch, by_shape, label, steps;
