-- One row per pair that the verdict judges, with the pattern of its error and its place among those of its step and rank.
CREATE VIEW stg_judged_pairs AS
WITH pairs AS (
    SELECT
        *,
        -- A module that returns what its last child did is that child again.
        seq IS NOT NULL AND coalesce((sum_squared_error, sum_squared_reference, nonfinite_mismatches)
            = lag((sum_squared_error, sum_squared_reference, nonfinite_mismatches))
                OVER (PARTITION BY comparison_id, step, rank ORDER BY seq, pair_id), false) AS is_repeat
    FROM stg_pairs
    -- What empty_like returns is whatever the memory held.
    WHERE status = 'compared' AND NOT regexp_matches(concat(op, ' ', op_type), '(^|[\W_])empty(_like|_strided)?([\W_]|$)')
    -- Weights have a precision of their own, and a wrong one shows in its module's output.
    QUALIFY role <> 'parameter' OR bool_and(role = 'parameter') OVER (PARTITION BY comparison_id)
)
SELECT
    pairs.*, patterns.* EXCLUDE (comparison_id, pair_id, is_baseline, share, is_measured),
    row_number() OVER (PARTITION BY comparison_id, step, rank ORDER BY seq, pair_id) AS place,
    -- The share of the error that is left when the best factor is taken out.
    coalesce((sum_squared_target - sum_products / nullif(sum_squared_reference, 0) * sum_products)
        / nullif(sum_squared_error, 0) < 1 - pure_share AND finite_count >= few_values, false) AS is_scale_error,
    -- Small tensors have no measured pattern, and nor have the comparisons of older lakes.
    if(is_measured, share, is_scale_error::INTEGER) AS pattern,
    CASE WHEN seq IS NOT NULL AND NOT is_discrete AND finite_count >= few_values THEN judged_db END AS evidence_db,
    lower(coalesce(op_type, regexp_extract(op, '[^./]+(\.\d+)?$'))) AS op_word,
    regexp_matches(op_word, 'norm|^ln|act|elu|silu|drop|pool|softmax|rotary') AS is_never_quantised
FROM pairs
LEFT JOIN (FROM stg_error_patterns WHERE NOT is_baseline) AS patterns USING (comparison_id, pair_id)
CROSS JOIN stg_verdict_settings
WHERE NOT is_repeat;
