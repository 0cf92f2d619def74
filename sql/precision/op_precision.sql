-- One row per pair of tensors in a comparison, and per tensor without a partner. Errors are computed in float64 on
-- dequantised values, over the positions that are finite on both sides and not masked on both sides.
--
-- reference_run         The run that is assumed to be correct.
-- target_run            The run under test.
-- op                    The reference's name for the tensor, else the target's.
-- module                The PyTorch module path, from whichever side knows it.
-- step                  The step; NULL if neither side names one.
-- rank                  The target's rank, else the reference's; NULL if neither side names one.
-- call                  Which call of the module within the step, where the dump says.
-- seq                   Its position in the execution order, from whichever side records it; NULL if unknown.
-- status                compared, shape_mismatch, not_comparable (see note), only_reference or only_target.
-- matched_by            How the partner was found: name, sanitised name, mapping, another key in the dump, or value,
--                       order or pattern.
-- target_name           The target's name for it.
-- sqnr_db               The signal-to-quantisation-noise ratio: 10 log10(reference energy / error energy). Infinite for
--                       equal tensors; -inf if only the reference is all zero.
-- inherited_sqnr_db     The worst SQNR among the tensors that fed it, where the dump names them; otherwise the SQNR of
--                       the previous activation. For the first tensor, the SQNR of rounding to its own precision.
-- added_error_db        How far its SQNR is below the inherited one; negative if it recovers. An exact tensor counts as
--                       150 dB, about the precision of float32.
-- added_noise           The added error as a difference of error energies, each relative to its reference's energy.
--                       Unlike decibels, these can be ranked and added up across ops.
-- cosine                The cosine similarity of the two tensors; NULL if either is all zero. It cannot detect a wrong
--                       scale.
-- rel_l2                The L2 norm of the error, divided by that of the reference.
-- max_abs_err           The largest |target - reference|.
-- mean_abs_err          The mean of |target - reference|.
-- mse                   The mean squared error.
-- outside_share         The share of positions, from 0 to 1, with an error above atol + rtol * |reference|.
-- worst_index           Where the largest error is, as a list of indices into the reference's shape.
-- worst_reference       The reference's value there.
-- worst_target          The target's value there.
-- compared_count        How many positions the errors cover.
-- masked_count          Positions that both sides mask, with -inf or with a dtype's lowest value.
-- nonfinite_mismatches  Positions with NaN or infinity where the sides differ. NaN equals NaN.
-- note                  Why it was not compared, or what explains its error.
-- sharding              split: this rank holds a piece along one axis; summed: the ranks hold partial sums, and the
--                       figures describe their total. NULL for a whole tensor.
-- has_wrong_layout      Whether it was compared, but matches only if the target's channels are read in the other
--                       layout.
-- kl                    For logits, the KL divergence of the target's softmax from the reference's, in nats per
--                       position.
-- top1_agreement        For logits, the share of positions at which both have the same likeliest class.
CREATE VIEW op_precision AS
SELECT
    reference_run, target_run, op, module, step, rank, call, seq, status, matched_by, target_name, sqnr_db,
    inherited_db AS inherited_sqnr_db,
    CASE WHEN inherited_db > '-inf'::DOUBLE AND judged_db IS NOT NULL
        THEN least(inherited_db, 150) - least(judged_db, 150)
    END AS added_error_db,
    CASE WHEN inherited_db > '-inf'::DOUBLE THEN pow(10, -judged_db / 10) - pow(10, -inherited_db / 10) END
        AS added_noise,
    sum_products / nullif(sqrt(sum_squared_reference) * sqrt(sum_squared_target), 0) AS cosine,
    pow(10, -sqnr_db / 20) AS rel_l2,
    if(finite_count > 0, max_abs_error * unit, NULL) AS max_abs_err,
    sum_abs_error / nullif(finite_count, 0) * unit AS mean_abs_err,
    sum_squared_error / nullif(finite_count, 0) * unit * unit AS mse,
    outside_count / nullif(finite_count, 0) AS outside_share,
    CASE WHEN pairs.worst_index IS NOT NULL THEN [
        pairs.worst_index // coalesce(list_product(shape[axis + 1:]), 1)::BIGINT % shape[axis]
        FOR axis IN range(1, len(shape) + 1)
    ] END AS worst_index,
    worst_reference, worst_target,
    finite_count AS compared_count,
    masked_count, nonfinite_mismatches,
    coalesce(note, CASE WHEN is_clipped
        THEN printf('the target was clipped for the ReLU that follows, and otherwise has an SQNR of %.1f dB', judged_db)
    END) AS note,
    sharding,
    -- The only note that is stored with a compared pair is a hint about its layout.
    status = 'compared' AND pairs.note IS NOT NULL AS has_wrong_layout,
    sum_kl / logit_rows AS kl,
    agreeing_rows / logit_rows AS top1_agreement
FROM tensor_pairs AS pairs
LEFT JOIN _inherited_errors USING (reference_run, target_run, comparison_id, pair_id)
ORDER BY reference_run, target_run, step, rank, seq, pair_id;
