-- One row a compared pair, with the SQNR below which it counts as a fault. docs/precision.md explains the rule.
CREATE VIEW stg_fault_limits AS
WITH pairs AS (
    SELECT
        *,
        -- A few values give too noisy an SQNR to vouch for others.
        CASE WHEN seq IS NOT NULL AND NOT is_discrete AND finite_count >= 16 THEN judged_db END AS evidence_db
    FROM stg_pairs
    WHERE status = 'compared'
    -- Weights have a precision of their own, and a wrong one shows in its module's output.
    QUALIFY role <> 'parameter' OR bool_and(role = 'parameter') OVER (PARTITION BY comparison_id)
),
histories AS (
    SELECT
        *,
        least(min(evidence_db) OVER earlier_in_step, min(evidence_db) OVER earlier_steps) AS history_db,
        count(evidence_db) OVER earlier_in_step + count(evidence_db) OVER earlier_steps AS history_count,
        -- The share of the error that is left when the best scale factor is taken out.
        (sum_squared_target - sum_products / nullif(sum_squared_reference, 0) * sum_products)
            / nullif(sum_squared_error, 0) < 0.05 AND judged_db < 100 AND finite_count >= 16 AS is_scale_error,
        max_abs_error * max_abs_error > 0.5 * sum_squared_error AND finite_count >= 64 AS is_spike
    FROM pairs
    LEFT JOIN stg_comparison_precisions USING (comparison_id)
    WINDOW
        earlier_in_step AS (PARTITION BY comparison_id, step, rank ORDER BY seq, pair_id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
        earlier_steps AS (PARTITION BY comparison_id, op, rank, call ORDER BY step
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
limits AS (
    SELECT
        *,
        -- Rounding alone leaves two thirds of a precision's decibels. A lone tensor may be a deep model's last.
        least(precision_db, 151.9) * if(judged_count < 4, 1 / 2, 2 / 3) AS precision_limit_db,
        CASE
            WHEN seq IS NULL THEN greatest(
                best_db - 22,
                CASE WHEN is_precision_known AND precision_db > 35 THEN precision_db / 2 ELSE 3 END
            )
            WHEN history_db IS NOT NULL THEN history_db - least(12, greatest(7, history_db * 0.6))
            -- Nothing came before, so only the precision, the error's form or the rest of the run can tell.
            WHEN is_precision_known OR is_scale_error OR is_spike THEN 'inf'::DOUBLE
            ELSE greatest(median_db - 12, 10)
        END AS history_limit_db
    FROM histories
)
SELECT
    *,
    CASE
        -- Indices may differ once anything before them does.
        WHEN is_discrete THEN if(coalesce(history_db, median_db, 'inf') = 'inf'::DOUBLE, 1000, '-inf'::DOUBLE)
        ELSE least(precision_limit_db, history_limit_db) - if(finite_count < 16, 12, 0) - if(role = 'gradient', 6, 0)
    END AS limit_db,
    coalesce(new_nonfinite_count > 0 OR judged_db < limit_db, false) AS is_fault
FROM limits;
