-- One row per judged pair that is a fault or comes near to one, with its score and its place among the suspects.
CREATE VIEW _suspects AS
WITH evidence AS (
    SELECT
        pairs.*, baseline.pair_id IS NOT NULL AS has_baseline, coalesce(amplified_db, 0) AS amplified_db,
        new_nonfinite_count > 0 OR is_mask_lost AS is_nonfinite,
        -- How much larger the error is than the baseline's. Squares alone would follow a few outliers.
        least(threshold.float32_db() + threshold.baseline_fault_db() - judged_db, coalesce(
            (pairs.squared_error_db - baseline.squared_error_db + pairs.abs_error_db - baseline.abs_error_db) / 2, 'inf'
        )) AS excess_db,
        greatest(pattern - baseline.share, pairs.offset_share - baseline.offset_share, 0) AS new_pattern,
        -- Rounded weights turn an input's mean into an offset, and a coarse grid makes the error follow the value.
        threshold.offset_weight() * (pairs.offset_share - greatest(
            inherited_offset_share, pow(10, least(judged_db - least(quantised_db, own_grid_db), 0) / 10)
                * (least(quantised_db, own_grid_db) IS NOT NULL)::INTEGER
        )) AS new_offset,
        -- One token's error is often a gain by chance: a norm or a softmax scales all its channels alike.
        -- Where little of its inputs is left, it is unrelated to the reference, so its error follows the reference too.
        if(inputs_db < threshold.coarsest_db() AND pairs.cause = 'curve' AND NOT is_scale_error, 0, pattern)
            * if(pairs.cause = 'curve' AND finite_count <= threshold.few_rows() * shape[-1], threshold.offset_weight(),
                1)
            - if(own_grid_db IS NULL, 0, pow(10, least(judged_db - own_grid_db, 0) / 10)) AS own_pattern,
        if(has_baseline, 0, threshold.peer_weight() * least(greatest(peers_db - judged_db, 0), threshold.fault_db()))
            AS peer_db
    FROM _expected_errors AS pairs
    LEFT JOIN (FROM _error_patterns WHERE is_baseline) AS baseline USING (comparison_id, pair_id)
    LEFT JOIN _sharp_attention USING (comparison_id, pair_id)
),
scored AS (
    SELECT
        *,
        if(has_baseline, threshold.baseline_fault_db(), threshold.fault_db()) AS threshold_db,
        CASE
            WHEN is_nonfinite THEN 'inf'::DOUBLE
            -- Rounding can move indices, but not at a model's input, after exact tensors, or many of them in float32.
            WHEN is_discrete THEN CASE WHEN sum_squared_error > 0 AND (
                coalesce(history_db, median_db, 'inf') = 'inf'::DOUBLE
                OR (history_db IS NULL AND seq IS NOT NULL AND (role = 'input' OR places >= 4))
                OR (history_db >= threshold.float32_db() AND outside_count > greatest(2, finite_count / 4))
            ) THEN 2 * threshold_db END
            WHEN judged_db IS NULL OR judged_db >= threshold.float32_db() THEN NULL
            WHEN is_rerouted AND precision_db < threshold.float32_db() AND NOT is_scale_error THEN NULL
            WHEN has_baseline THEN excess_db + threshold.baseline_pattern_db() * new_pattern
            WHEN judged_db > least(precision_db, own_grid_db) - threshold.rounding_room_db() THEN NULL
            ELSE coalesce(nullif(expected_db, '-inf'), judged_db) - greatest(judged_db, -1000)
                + peer_db + threshold.pattern_db() * greatest(own_pattern, new_offset, 0)
        END - if(finite_count < threshold.few_values() AND NOT is_discrete, threshold.few_values_room_db(), 0)
            - amplified_db AS look_score_db
    FROM evidence
),
-- Each step or call is one more chance for noise to cross the threshold. The largest of n normal values lies about
-- sqrt(2 ln n) deviations out, so an op must stand out by that much more, unless it does so in most of them.
pooled AS (
    SELECT
        *,
        look_score_db - if(
            is_discrete OR median(coalesce(
                look_score_db + if(has_baseline OR NOT isfinite(expected_db), 0,
                    greatest(least(inputs_db, own_precision_db) - expected_db, 0)), 0
            )) OVER looks > threshold_db,
            0, threshold_db * threshold.look_spread_share() * sqrt(2 * ln(count(*) OVER looks))
        ) AS own_score_db
    FROM scored
    WINDOW looks AS (PARTITION BY comparison_id, op, rank)
),
judged AS (
    SELECT
        *,
        -- Against a baseline, everything after a fault is worse too, so each tensor is scored only on the error that it
        -- adds.
        own_score_db - if(has_baseline AND isfinite(own_score_db), coalesce(
            max(own_score_db) FILTER (has_baseline AND own_score_db > threshold_db * (1 + threshold.doubt_share()))
                OVER (
                PARTITION BY comparison_id, step ORDER BY seq RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0), 0)
            AS score_db,
        -- The next tensors are as accurate as this one should have been, and far more accurate than a fading fault
        -- would allow.
        NOT is_nonfinite AND (is_dead_end OR coalesce(NOT (is_output OR is_discrete) AND later_db
            > greatest(least(history_db, own_precision_db) - threshold.fault_db(),
                threshold.fading_db() + 2 * greatest(judged_db, 0)), false))
            AS is_harmless,
        score_db > threshold_db AND NOT is_harmless AS is_fault,
        -- Partly quantised weights or TF32 also cause noise that starts early and never stops.
        coalesce(declared_precision IS NULL AND NOT (has_baseline OR is_nonfinite OR is_discrete OR is_never_quantised)
            AND judged_db > threshold.coarsest_db() AND greatest(pattern, new_offset) < threshold.pattern_share()
                AND NOT is_scale_error
            AND place <= greatest(3, places / 8) AND median_db < judged_db + threshold.first_room_db(), false)
                AS is_like_precision,
        is_like_precision AND NOT is_recorded AS could_be_precision,
        is_fault AND score_db > threshold_db * (1 + threshold.doubt_share()) AND NOT could_be_precision AS is_clear
    FROM pooled
),
weighed AS (
    SELECT
        *,
        -- A fault comes before those that follow it, unless it is doubtful and another is far stronger.
        is_fault AND (is_clear OR coalesce(if(could_be_precision, 0, 2 * score_db)
            >= max(score_db) FILTER (is_clear) OVER (PARTITION BY comparison_id), true)) AS leads
    FROM judged
    -- A tensor that stands out only against its peers has inherited its error.
    WHERE score_db > greatest(threshold_db * (1 - 2 * threshold.doubt_share()), peer_db + threshold.rounding_room_db())
        OR is_fault
)
SELECT
    *,
    row_number() OVER (PARTITION BY comparison_id ORDER BY
        leads DESC, is_fault DESC, is_harmless, if(leads, (coalesce(step, 0), seq), NULL), score_db DESC, pair_id
    ) AS suspect_rank,
    count(*) FILTER (is_fault) OVER (PARTITION BY comparison_id, step, op, call) AS faulty_ranks
FROM weighed;
