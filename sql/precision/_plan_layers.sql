-- One row per comparison and measured layer of its target: the noise and KL that keeping it in high precision should
-- remove, and the time and bytes that this should cost. Errors are assumed to add up, and are scaled to the whole
-- model's measured error.
-- @stored: comparison
-- @needs: op_sensitivity
CREATE VIEW _plan_layers AS
WITH models AS (
    SELECT
        reference_run, target_run, source_id,
        coalesce(options ->> 'reference_timing', reference_run) AS reference_timing,
        coalesce(options ->> 'target_timing', target_run) AS target_timing,
        coalesce((properties ->> '$.sensitivity.output_noise')::DOUBLE, pow(10, -output_sqnr_db / 10))
            AS measured_noise,
        coalesce((properties ->> '$.sensitivity.output_kl')::DOUBLE, output_kl) AS measured_kl,
        (properties ->> '$.sensitivity.target_bytes')::BIGINT AS model_bytes,
        (properties ->> '$.sensitivity.target_ns')::DOUBLE AS timed_ns,
        (properties ->> '$.sensitivity.reference_ns')::DOUBLE AS whole_reference_ns
    FROM comparisons
    JOIN raw_sources ON run = target_run AND json_exists(properties, 'sensitivity')
    QUALIFY row_number() OVER (PARTITION BY reference_run, target_run ORDER BY path DESC) = 1
),
sizes AS (
    SELECT source_id, op, list({weight: weight, change_bytes: change_bytes, needs: needs}) AS size_changes
    FROM _layer_weights
    WHERE change_bytes != 0
    GROUP BY ALL
),
layers AS (
    SELECT
        reference_run, target_run, op, module, op_type, noise_share,
        coalesce(if(isfinite(measured_noise), measured_noise, NULL) * noise_share, output_noise) AS noise,
        output_kl * coalesce(
            if(isfinite(measured_kl), measured_kl, NULL)
                / nullif(sum(output_kl) OVER (PARTITION BY reference_run, target_run), 0),
            1
        ) AS kl,
        extra_bytes, model_bytes, size_changes,
        coalesce(reference_ns, exact.time_ns) AS exact_ns, coalesce(target_ns, rough.time_ns) AS rough_ns,
        coalesce(timed_ns, iteration_ns) AS model_ns, whole_reference_ns
    FROM models
    JOIN op_sensitivity USING (source_id)
    LEFT JOIN sizes USING (source_id, op)
    LEFT JOIN _node_times AS exact ON exact.run = reference_timing AND exact.node = op
    LEFT JOIN _node_times AS rough ON rough.run = target_timing AND rough.node = op
    LEFT JOIN (SELECT run, any_value(iteration_ns) AS iteration_ns FROM iteration_summary
        GROUP BY run HAVING count(*) = 1) AS timed
        ON timed.run = target_timing
    WHERE output_noise IS NOT NULL
),
differences AS (
    SELECT
        *,
        -- A node that a profile lacks was fused into a neighbour, and takes no time of its own.
        coalesce(exact_ns, 0 * max(exact_ns) OVER whole) - coalesce(rough_ns, 0 * max(rough_ns) OVER whole)
            AS change_ns,
        coalesce(rough_ns, 0) / nullif(sum(rough_ns) OVER whole, 0) AS time_share,
        model_ns / nullif(sum(rough_ns) OVER whole, 0) AS room
    FROM layers
    WINDOW whole AS (PARTITION BY reference_run, target_run)
)
SELECT
    reference_run, target_run, op, module, op_type, noise_share, noise, kl, extra_bytes, model_bytes, size_changes,
    model_ns,
    -- Timing slows small layers. Keeping them all must give the reference's time, or at least a positive one.
    coalesce(
        change_ns + time_share * (whole_reference_ns - model_ns - sum(change_ns)
            OVER (PARTITION BY reference_run, target_run)),
        change_ns * least(1, room)
    ) AS extra_ns,
    coalesce(
        coalesce(whole_reference_ns - model_ns, sum(change_ns) OVER (PARTITION BY reference_run, target_run))
            > threshold.plan_time_noise() * model_ns,
        false
    ) AS saves_time
FROM differences;
