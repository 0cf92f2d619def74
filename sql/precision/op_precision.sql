-- One row a pair of tensors in a comparison, or tensor without a partner. Errors are taken in float64, on
-- dequantised values, over the positions that are finite on both sides and not masked on both.
--
-- reference_run         The run that is taken to be right.
-- target_run            The run under test.
-- op                    The reference's name for the tensor, else the target's.
-- module                The PyTorch module path, from whichever side knows it.
-- step                  The step; NULL if neither side names one.
-- rank                  The rank; NULL if neither side names one.
-- seq                   Its place in the execution order, from a side that knows it; NULL if unknown.
-- status                compared, shape_mismatch, only_reference or only_target.
-- sqnr_db               10 log10 of the reference's energy over the error's. Infinite for equal tensors; -inf if only
--                       the reference is all zero.
-- cosine                The cosine of the angle between them; NULL if either is all zero. It cannot see a wrong scale.
-- max_abs_err           The largest |target - reference|.
-- mse                   The mean squared error.
-- nonfinite_mismatches  Positions with NaN or infinity where the sides differ. NaN equals NaN.
-- note                  Why it was not compared, or what to try.
CREATE VIEW op_precision AS
SELECT
    reference_run, target_run,
    coalesce(reference.name, target.name) AS op,
    coalesce(reference.module, target.module) AS module,
    coalesce(reference.step, target.step) AS step,
    coalesce(reference.rank, target.rank) AS rank,
    CASE WHEN count(reference.seq) OVER (PARTITION BY comparison_id) > 0 THEN reference.seq ELSE target.seq END AS seq,
    status,
    CASE
        WHEN coalesce(finite_count, 0) = 0 THEN NULL
        WHEN sum_squared_error = 0 THEN 'inf'::DOUBLE
        WHEN sum_squared_reference = 0 THEN '-inf'::DOUBLE
        ELSE 10 * (log10(sum_squared_reference) - log10(sum_squared_error))
    END AS sqnr_db,
    sum_products / nullif(sqrt(sum_squared_reference) * sqrt(sum_squared_target), 0) AS cosine,
    if(finite_count > 0, max_abs_error * unit, NULL) AS max_abs_err,
    sum_squared_error / nullif(finite_count, 0) * unit * unit AS mse,
    nonfinite_mismatches, note
FROM raw_tensor_pairs AS pairs
JOIN raw_comparisons USING (comparison_id)
LEFT JOIN raw_tensors AS reference
    ON reference.source_id = reference_source_id AND reference.tensor_id = reference_tensor_id
LEFT JOIN raw_tensors AS target ON target.source_id = target_source_id AND target.tensor_id = target_tensor_id
ORDER BY reference_run, target_run, step, rank, seq, pair_id;
