-- One row per tensor that is recorded as quantised, with the SQNR that its bit width gives for bell-shaped values.
CREATE VIEW _quantised_tensors AS
SELECT
    run, source_id, tensor_id, method, weight_bits, activation_bits,
    least(6.02 * weight_bits, 6.02 * activation_bits - threshold.activation_loss_db()) - 7 AS quantised_db
FROM raw_tensor_quantisation;
