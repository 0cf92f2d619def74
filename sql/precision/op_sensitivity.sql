-- One row per quantised layer whose sensitivity was measured, by tracemill.capture.measure_sensitivity or by tracemill
-- dump. The layer that adds most KL, or else most noise, comes first. A plain dump cannot give these figures.
--
-- run             The quantised model's run.
-- op              The module's path, or the ONNX node's name.
-- module          The PyTorch module path, where one is known.
-- op_type         The module's class, or the node's op type.
-- local_sqnr_db   The SQNR of its own output, when its inputs are exact.
-- output_noise    The energy of the error that it alone causes in the model's output, divided by the output's energy.
-- output_sqnr_db  The same in decibels: the output's SQNR if only this layer were quantised.
-- noise_share     Its share of all the layers' output_noise, from 0 to 1.
-- reference_ns    Its time per inference in high precision; NULL if it was not timed.
-- target_ns       The same when quantised, with the conversions that it needs.
-- saved_ns        reference_ns - target_ns: what keeping it in high precision costs.
-- method          How output_noise was found.
-- source_id       Joins to sources.
-- output_kl       The KL divergence that it alone causes, in nats per position; NULL unless the output is logits.
-- reference_bytes  The size of its weights in high precision; NULL if sizes were not recorded.
-- target_bytes    The same when quantised: packed, with scales and zero points.
-- extra_bytes     What keeping it alone adds to the model. It differs from their difference where weights are tied.
CREATE VIEW op_sensitivity AS
WITH sizes AS (
    SELECT
        run, source_id, op,
        sum(size_bytes) FILTER (NOT is_quantised) AS exact_bytes, sum(size_bytes) FILTER (is_quantised) AS rough_bytes,
        sum(change_bytes) FILTER (needs = 1) AS added_bytes
    FROM _layer_weights
    GROUP BY ALL
),
measured AS (
    SELECT run, source_id, properties, 0 * (properties ->> '$.sensitivity.target_bytes')::BIGINT AS no_bytes
    FROM raw_sources
)
SELECT
    run, op, module, op_type,
    if(local_noise = 0, 'inf', -10 * log10(nullif(local_noise, 0))) AS local_sqnr_db,
    output_noise,
    if(output_noise = 0, 'inf', -10 * log10(nullif(output_noise, 0))) AS output_sqnr_db,
    output_noise / nullif(sum(output_noise) OVER (PARTITION BY run, source_id), 0) AS noise_share,
    reference_ns, target_ns, reference_ns - target_ns AS saved_ns,
    properties ->> '$.sensitivity.method' AS method, source_id, output_kl,
    coalesce(exact_bytes, no_bytes)::BIGINT AS reference_bytes, coalesce(rough_bytes, no_bytes)::BIGINT AS target_bytes,
    coalesce(added_bytes, no_bytes)::BIGINT AS extra_bytes
FROM raw_layer_sensitivity
JOIN measured USING (run, source_id)
LEFT JOIN raw_layer_divergence USING (run, source_id, seq)
LEFT JOIN sizes USING (run, source_id, op)
ORDER BY run, output_kl DESC NULLS LAST, output_noise DESC NULLS LAST, seq;
