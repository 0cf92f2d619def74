-- One row a compared pair, with the SQNR below which it counts as a fault. docs/precision.md explains the rule.
CREATE VIEW stg_fault_limits AS
WITH RECURSIVE edges AS MATERIALIZED (
    SELECT comparison_id, pair_id, feeder_id, is_discrete AND feeder_db < 'inf'::DOUBLE AS has_other_indices
    FROM stg_feeders
    WHERE is_traced
),
-- Rounding breaks a router's near ties another way, and its experts then see other tokens, in another order.
routes AS (SELECT comparison_id, pair_id, bool_or(has_other_indices) AS is_rerouted FROM edges GROUP BY ALL),
pairs AS (
    SELECT
        *,
        -- A few values give too noisy an SQNR to vouch for others, and so do rows in another order.
        CASE WHEN seq IS NOT NULL AND NOT is_discrete AND finite_count >= 16
            AND (is_rerouted AND judged_db < 6) IS NOT TRUE THEN judged_db
        END AS evidence_db
    FROM stg_pairs
    LEFT JOIN routes USING (comparison_id, pair_id)
    WHERE status = 'compared'
    -- Weights have a precision of their own, and a wrong one shows in its module's output.
    QUALIFY role <> 'parameter' OR bool_and(role = 'parameter') OVER (PARTITION BY comparison_id)
),
-- The worst SQNR up to 32 modules upstream. Noise on another branch excuses nothing on this one.
upstream(comparison_id, pair_id, worst_db, hops) AS (
    SELECT edges.comparison_id, edges.pair_id, min(evidence_db), 1
    FROM edges JOIN pairs ON pairs.comparison_id = edges.comparison_id AND pairs.pair_id = feeder_id
    GROUP BY ALL
    UNION ALL
    SELECT edges.comparison_id, edges.pair_id, min(worst_db), max(hops) + 1
    FROM edges JOIN upstream ON upstream.comparison_id = edges.comparison_id AND upstream.pair_id = feeder_id
    WHERE hops < 32
    GROUP BY ALL
),
histories AS (
    SELECT
        *,
        least(coalesce(upstream_db, min(evidence_db) OVER earlier_in_step), min(evidence_db) OVER earlier_steps)
            AS history_db,
        count(evidence_db) OVER earlier_in_step + count(evidence_db) OVER earlier_steps AS history_count,
        -- The share of the error that is left when the best scale factor is taken out.
        (sum_squared_target - sum_products / nullif(sum_squared_reference, 0) * sum_products)
            / nullif(sum_squared_error, 0) < 0.05 AND judged_db < 100 AND finite_count >= 16 AS is_scale_error,
        max_abs_error * max_abs_error > 0.5 * sum_squared_error AND finite_count >= 64 AS is_spike,
        count(*) OVER earlier_in_step / count(*) OVER (PARTITION BY comparison_id, step, rank) AS share_before,
        max(evidence_db) OVER later_in_step AS best_later_db,
        min(if(role = 'output' AND is_rerouted IS NOT NULL, evidence_db, NULL)) OVER earlier_in_step AS forward_db,
        bool_or(is_rerouted) OVER earlier_in_step AS follows_rerouting
    FROM pairs
    LEFT JOIN stg_comparison_precisions USING (comparison_id)
    LEFT JOIN (SELECT comparison_id, pair_id, min(worst_db) AS upstream_db FROM upstream GROUP BY ALL)
        USING (comparison_id, pair_id)
    WINDOW
        earlier_in_step AS (PARTITION BY comparison_id, step, rank ORDER BY seq, pair_id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
        later_in_step AS (PARTITION BY comparison_id, step, rank ORDER BY seq DESC, pair_id DESC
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
            -- A lone tensor is the first, whatever the dump says of order.
            WHEN seq IS NULL AND judged_count > 1 THEN greatest(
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
        WHEN is_discrete THEN CASE
            WHEN coalesce(history_db, median_db, 'inf') = 'inf'::DOUBLE THEN 1000
            -- At the head of a dump of layers, indices are an input. In a short list they may be an output.
            WHEN history_db IS NULL AND seq IS NOT NULL AND (role = 'input' OR judged_count >= 4) THEN 1000
            -- Rounding to float32 only breaks near ties; anything coarser can move indices anywhere.
            WHEN history_db >= 100 AND outside_count > greatest(2, finite_count / 4) THEN 1000
            ELSE '-inf'::DOUBLE
        END
        WHEN (is_rerouted OR (role = 'gradient' AND follows_rerouting))
            AND precision_db < 100 AND is_scale_error IS NOT TRUE THEN '-inf'::DOUBLE
        ELSE least(
            precision_limit_db, history_limit_db,
            -- A relative error of e flips about e of a ReLU's gates, each wholly, which halves the decibels.
            CASE WHEN role = 'gradient' AND is_scale_error IS NOT TRUE THEN forward_db / 2 END
        ) - if(finite_count < 16, 12, 0) - if(role = 'gradient', 6, 0)
    END AS limit_db,
    coalesce(new_nonfinite_count > 0 OR is_mask_lost OR judged_db < limit_db, false) AS is_fault,
    -- Noise that starts early and never stops is also what quantised weights or TF32 leave in a finer dump.
    coalesce(
        (options ->> 'precision') IS NULL AND judged_db > 10 AND NOT (is_scale_error OR is_spike OR is_discrete)
            AND (history_count < 3 OR share_before < 1 / 8) AND coalesce(best_later_db, 0) < 100
            AND median_db < judged_db + 12,
        false
    ) AS could_be_precision
FROM limits;
