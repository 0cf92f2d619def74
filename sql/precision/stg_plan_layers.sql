-- One row per comparison and measured layer of its target, with what keeping the layer in high precision is predicted to
-- remove in noise and to cost in time. Noises are taken to add up, and are scaled so that they give the measured whole.
CREATE VIEW stg_plan_layers AS
WITH models AS (
    SELECT
        reference_run, target_run, source_id,
        coalesce(options ->> 'reference_timing', reference_run) AS reference_timing,
        coalesce(options ->> 'target_timing', target_run) AS target_timing,
        coalesce((properties ->> '$.sensitivity.output_noise')::DOUBLE, pow(10, -output_sqnr_db / 10)) AS measured_noise,
        (properties ->> '$.sensitivity.target_ns')::DOUBLE AS timed_ns
    FROM comparisons
    JOIN raw_sources ON run = target_run AND json_exists(properties, 'sensitivity')
    QUALIFY row_number() OVER (PARTITION BY reference_run, target_run ORDER BY path DESC) = 1
)
SELECT
    reference_run, target_run, op, module, op_type, noise_share,
    coalesce(if(isfinite(measured_noise), measured_noise, NULL) * noise_share, output_noise) AS noise,
    -- A node that a profile lacks was fused into a neighbour, and takes no time of its own.
    coalesce(reference_ns, exact.time_ns, 0 * max(coalesce(reference_ns, exact.time_ns)) OVER whole)
        - coalesce(target_ns, rough.time_ns, 0 * max(coalesce(target_ns, rough.time_ns)) OVER whole) AS extra_ns,
    coalesce(timed_ns, iteration_ns) AS model_ns
FROM models
JOIN op_sensitivity USING (source_id)
LEFT JOIN stg_node_times AS exact ON exact.run = reference_timing AND exact.node = op
LEFT JOIN stg_node_times AS rough ON rough.run = target_timing AND rough.node = op
LEFT JOIN (SELECT run, any_value(iteration_ns) AS iteration_ns FROM iteration_summary GROUP BY run HAVING count(*) = 1) AS timed
    ON timed.run = target_timing
WHERE output_noise IS NOT NULL
WINDOW whole AS (PARTITION BY reference_run, target_run);
