-- One row per run and layer that a capture or an ONNX graph records as quantised. If the layer itself was not dumped,
-- the next dumped layer is listed in its place.
--
-- run              The run's name.
-- module           The PyTorch module path, or else the tensor's name.
-- method           weight-only, dynamic, static, fake, tf32, or rounded weights: floats that lie on a grid.
-- weight_bits      How many bits its weights use; NULL if they are not quantised. A float counts as its mantissa
--                  bits plus 3, so e4m3 is 6 and FP4 is 4.
-- activation_bits  The same for its input or output.
CREATE VIEW quantised_layers AS
SELECT
    run, coalesce(module, name) AS module, min(method) AS method, min(weight_bits) AS weight_bits,
    min(activation_bits) AS activation_bits
FROM raw_tensor_quantisation
JOIN raw_tensors USING (run, source_id, tensor_id)
GROUP BY ALL
ORDER BY run, min(seq);
