-- One row per run, kind of step and op of stg_named_work, with the columns of step_op_times: once over all its shapes,
-- and once per shape (by_shape) with the shapes in its name. Each vendor has its own operator for a convolution, so
-- those share a name.
-- Stored per run.
CREATE VIEW stg_step_operator_times AS
WITH markers AS MATERIALIZED (SELECT run, marker, step FROM stg_trace_iterations WHERE NOT is_stub),
steps AS (
    SELECT run, marker, step, count(*) AS copies, count(*) OVER (PARTITION BY run, marker) AS steps
    FROM markers GROUP BY run, marker, step
    UNION ALL
    SELECT run, NULL, NULL, count(*), 1 FROM stg_timelines ANTI JOIN markers USING (run) GROUP BY run
),
by_inputs AS (
    SELECT
        run, marker, step, op, input_shapes, bool_or(known_operator IS NOT NULL) AS is_operator,
        count(DISTINCT (source_id, call_id)) AS calls, sum(dur_ns) AS ns
    FROM stg_named_work
    GROUP BY ALL
),
labelled AS (
    SELECT
        by_inputs.* EXCLUDE (op), shapes IS NOT NULL AS has_shapes, by_shape,
        concat_ws(' ', if(pass = 'forward', 'aten::convolution', op), if(by_shape, shapes, NULL)) AS op
    FROM by_inputs
    LEFT JOIN stg_shape_labels USING (run, input_shapes)
    LEFT JOIN stg_convolution_operators ON operator = op
    CROSS JOIN (VALUES (false), (true)) AS groupings(by_shape)
),
by_step AS (
    SELECT
        labelled.run, labelled.marker, by_shape, op, steps, sum(calls) / copies AS calls, sum(ns) / copies AS ns,
        bool_or(is_operator) AS is_operator, bool_or(has_shapes) AS has_shapes
    FROM labelled
    JOIN steps ON steps.run = labelled.run AND steps.step IS NOT DISTINCT FROM labelled.step
        AND steps.marker IS NOT DISTINCT FROM labelled.marker
    GROUP BY labelled.run, labelled.marker, by_shape, op, labelled.step, steps, copies
)
SELECT
    run, 'device' AS place, op, steps,
    sum(calls) / steps AS calls_per_step,
    sum(ns) / steps AS mean_ns,
    CASE WHEN steps > 1 THEN sqrt(greatest(sum(ns * ns) - sum(ns) * sum(ns) / steps, 0) / (steps - 1)) END AS stddev_ns,
    NULL::DOUBLE AS mean_cycles, marker, by_shape, bool_or(is_operator) AS is_operator, bool_or(has_shapes) AS has_shapes
FROM by_step
GROUP BY run, marker, by_shape, op, steps;
