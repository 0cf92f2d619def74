-- One row per run and layer that tracemill.capture saw quantised. If the layer itself was not dumped, the next dumped
-- layer is listed in its place.
--
-- run              The run's name.
-- module           The PyTorch module path.
-- method           weight-only, dynamic, static, fake, or rounded weights: floats that lie on a grid.
-- weight_bits      How many bits its weights use; NULL if they are not quantised. FP8 counts as 6.
-- activation_bits  The same for its input or output.
CREATE VIEW quantised_layers AS
SELECT run, module, min(method) AS method, min(weight_bits) AS weight_bits, min(activation_bits) AS activation_bits
FROM raw_tensor_quantisation
JOIN raw_tensors USING (run, source_id, tensor_id)
GROUP BY run, module
ORDER BY run, min(seq);
