-- One row per quantised layer whose sensitivity was measured, by tracemill.capture.measure_sensitivity or by tracemill
-- dump. The layer that adds most noise to the model's output comes first. A plain dump cannot give these figures.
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
CREATE VIEW op_sensitivity AS
SELECT
    run, op, module, op_type,
    if(local_noise = 0, 'inf', -10 * log10(nullif(local_noise, 0))) AS local_sqnr_db,
    output_noise,
    if(output_noise = 0, 'inf', -10 * log10(nullif(output_noise, 0))) AS output_sqnr_db,
    output_noise / nullif(sum(output_noise) OVER (PARTITION BY run, source_id), 0) AS noise_share,
    reference_ns, target_ns, reference_ns - target_ns AS saved_ns,
    properties ->> '$.sensitivity.method' AS method, source_id
FROM raw_layer_sensitivity
JOIN raw_sources USING (run, source_id)
ORDER BY run, output_noise DESC NULLS LAST, seq;
