-- One row per op that tracemill.capture ran again on the CPU with the same inputs. The error is the op's own: none of
-- it is inherited. For an op with several results, the figures describe the result that failed worst.
--
-- run                   The run's name.
-- source_id             Joins to sources.
-- rank                  The rank that ran it.
-- step                  The step.
-- seq                   Its position among the step's verified ops, from 0.
-- op                    The ATen op, with its overload.
-- module                The innermost module that ran it or, in backward, whose gradient it computes; NULL outside any.
-- is_backward           Whether it ran in the backward pass.
-- status                passed; failed; unverified: the CPU could not run it.
-- dtype                 The result's type.
-- reference_dtype       The type of the reference's result.
-- shape                 The result's shape.
-- max_abs_err           The largest |result - reference|, over the positions that are finite and not masked.
-- sqnr_db               The SQNR over the same positions; infinite if they are equal.
-- outside_count         Positions with an error above atol + rtol * |reference|.
-- nonfinite_mismatches  Positions with NaN or infinity where the sides differ. In backward, an overflow of the
--                       result's type is no difference.
-- atol                  The absolute tolerance: as given, or else as chosen for this op.
-- rtol                  The relative tolerance, set in the same way.
-- inputs_file           The .safetensors file with its inputs, if it failed and they were saved.
-- note                  Why it is unverified, how its shape differs, or why its tolerance is wider.
CREATE VIEW op_verification AS
SELECT
    run, source_id, rank, step, seq, op, module, is_backward,
    CASE
        WHEN has_other_shape OR outside_count + nonfinite_mismatches > 0 THEN 'failed'
        WHEN outside_count IS NULL THEN 'unverified'
        ELSE 'passed'
    END AS status,
    dtype, reference_dtype, shape,
    max_abs_error AS max_abs_err,
    CASE
        WHEN max_abs_error IS NULL THEN NULL
        WHEN sum_squared_error <= 0 THEN 'inf'::DOUBLE
        WHEN sum_squared_reference <= 0 THEN '-inf'::DOUBLE
        ELSE 10 * (log10(sum_squared_reference) - log10(sum_squared_error))
    END AS sqnr_db,
    outside_count, nonfinite_mismatches, atol, rtol, inputs_file, note
FROM raw_verified_ops
ORDER BY run, step, rank, seq;
