-- One row per judged pair, with the SQNR that it would have if it added no error of its own beyond its precision's.
CREATE VIEW _expected_errors AS
WITH RECURSIVE pairs AS MATERIALIZED (SELECT * FROM _judged_pairs),
edges AS MATERIALIZED (SELECT * FROM _feeders WHERE is_traced AND is_compared),
-- Where a capture records the data flow, noise on another branch does not explain an error on this one.
upstream(comparison_id, pair_id, worst_db, hops) AS (
    SELECT comparison_id, pair_id, min(if(is_discrete, NULL, feeder_db)), 1 FROM edges GROUP BY ALL
    UNION ALL
    SELECT edges.comparison_id, edges.pair_id, min(worst_db), max(hops) + 1
    FROM edges
    JOIN upstream ON upstream.comparison_id = edges.comparison_id AND upstream.pair_id = feeder_id
    WHERE hops < threshold.recent_tensors()
    GROUP BY ALL
),
histories AS (
    SELECT
        *,
        -- A pipeline stage's first tensor follows another rank's last.
        coalesce(upstream_db, min(evidence_db) OVER recent, min(evidence_db) OVER earlier_on_any_rank) AS inputs_db,
        -- Training drifts from step to step.
        least(inputs_db, min(evidence_db) OVER earlier_steps) AS history_db,
        coalesce(max(offset_share) OVER recent, 0) AS inherited_offset_share,
        if(count(evidence_db) OVER ahead >= 3, min(evidence_db) OVER ahead, NULL) AS later_db,
        count(evidence_db) OVER (PARTITION BY comparison_id, step, rank) AS places,
        min(if(role = 'output', evidence_db, NULL)) OVER earlier AS forward_db,
        -- Rounding breaks a router's near ties another way, and its experts then see other tokens.
        coalesce(has_other_indices OR (role = 'gradient' AND bool_or(has_other_indices) OVER earlier), false)
            AS is_rerouted,
        least(
            precision_db, threshold.float32_db() + threshold.fault_db(),
            if(seq >= noisy_from_seq, weight_noise_db, NULL),
            quantised_db, own_grid_db
        ) AS own_precision_db
    FROM pairs
    LEFT JOIN _comparison_precisions USING (comparison_id)
    LEFT JOIN _weight_noise USING (comparison_id)
    LEFT JOIN (SELECT comparison_id, pair_id, min(worst_db) AS upstream_db FROM upstream GROUP BY ALL)
        USING (comparison_id, pair_id)
    LEFT JOIN (
        SELECT comparison_id, pair_id, bool_or(is_discrete AND isfinite(feeder_db)) AS has_other_indices FROM edges
        GROUP BY ALL
    ) USING (comparison_id, pair_id)
    LEFT JOIN _quantised_pairs USING (comparison_id, pair_id)
    WINDOW
        in_order AS (PARTITION BY comparison_id, step, rank ORDER BY place),
        recent AS (in_order ROWS BETWEEN threshold.recent_tensors() PRECEDING AND 1 PRECEDING),
        ahead AS (in_order ROWS BETWEEN 1 FOLLOWING AND threshold.reach_tensors() FOLLOWING),
        earlier AS (in_order ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
        earlier_on_any_rank AS (PARTITION BY comparison_id, step ORDER BY seq
            RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
        earlier_steps AS (PARTITION BY comparison_id, op, rank, call ORDER BY step
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT
    *,
    least(
        CASE
            WHEN history_db IS NOT NULL THEN least(history_db, own_precision_db)
            -- If the order is unknown, the most accurate tensors show what the run can achieve.
            WHEN seq IS NULL AND judged_count > 1 THEN least(best_db, own_precision_db) - threshold.first_room_db()
            -- Noise is spread over many values, and never lies mostly in one.
            WHEN own_precision_db < threshold.float32_db() OR is_precision_known
                OR (max_abs_error * max_abs_error > sum_squared_error / 2
                    AND finite_count >= 4 * threshold.few_values())
                THEN own_precision_db - if(judged_count < 4, threshold.first_room_db(), 0)
            -- Anything can be dumped as float32, so only the rest of the run can tell.
            ELSE least(greatest(median_db, threshold.coarsest_db() + threshold.fault_db()), own_precision_db)
        END,
        -- A relative error of e flips a share of about e of a ReLU's gates completely, which halves a gradient's SQNR
        -- in dB.
        if(role = 'gradient', forward_db / 2 + threshold.first_room_db(), NULL)
    ) AS expected_db,
    median(least(evidence_db, own_precision_db)) FILTER (evidence_db > '-inf'::DOUBLE)
        OVER (PARTITION BY comparison_id, step, rank, op_kind) AS peers_db
FROM histories;
