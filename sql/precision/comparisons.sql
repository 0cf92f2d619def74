-- One row per comparison of two runs' tensors.
--
-- reference_run   The run that is assumed to be correct.
-- target_run      The run under test.
-- compared        How many pairs of tensors were compared.
-- not_compared    How many could not be compared, because their shapes differ, or something needed is missing.
-- only_reference  Tensors of the reference without a partner.
-- only_target     Tensors of the target without a partner.
-- min_sqnr_db     The worst SQNR.
-- precision       The precision that first_divergence assumes for the run, in words.
-- precision_db    The SQNR that rounding to that precision alone would give.
-- options         The options that it was made with, as JSON.
-- output          The model's final output: the worst tensor that a captured model returned, or else the last
--                 floating-point tensor that is not a weight or gradient. NULL if the execution order is unknown,
--                 or if either run stops before the end.
-- output_sqnr_db  Its worst SQNR over the steps and ranks; -inf if it has a new NaN or infinity.
-- unexamined_ranks  The ranks of either run that have no compared pairs, or fewer than half as many as another rank
--                   with the same ops.
-- unmatched_mapping  The entries of the mapping that matched no tensors.
-- is_precision_assumed  Whether the precision was guessed from the errors themselves, since no record, dtype or spacing
--                       of the values shows it. A fault that looks like it would go undetected, so no gate passes on
--                       it.
-- output_kl       The KL divergence of the last logits, in nats per position, over all steps and ranks; NULL without
--                 any.
-- top1_agreement  The share of those positions at which both runs have the same likeliest class.
-- @stored: comparison
CREATE VIEW comparisons AS
WITH pairs AS MATERIALIZED (SELECT * FROM tensor_pairs),
counts AS (
    SELECT
        comparison_id,
        count(*) FILTER (status = 'compared') AS compared,
        count(*) FILTER (status IN ('shape_mismatch', 'not_comparable')) AS not_compared,
        count(*) FILTER (status = 'only_reference') AS only_reference,
        count(*) FILTER (status = 'only_target') AS only_target,
        min(sqnr_db) AS min_sqnr_db
    FROM pairs
    GROUP BY ALL
),
outputs AS (
    SELECT comparison_id, op AS output, min(if(new_nonfinite_count > 0, '-inf'::DOUBLE, sqnr_db)) AS output_sqnr_db
    FROM pairs
    WHERE status = 'compared' AND role = 'output' AND NOT is_discrete AND seq IS NOT NULL
        AND comparison_id NOT IN (SELECT comparison_id FROM raw_comparisons WHERE (options ->> 'has_output') = 'false')
    GROUP BY comparison_id, op, call
    QUALIFY row_number() OVER (PARTITION BY comparison_id ORDER BY
        if(starts_with(op, '<root>'), output_sqnr_db, NULL), max(seq) DESC, op) = 1
),
logits AS (
    SELECT
        comparison_id, sum(sum_kl) / sum(logit_rows) AS output_kl,
        sum(agreeing_rows) / sum(logit_rows) AS top1_agreement
    FROM pairs
    WHERE logit_rows > 0 AND NOT regexp_matches(op, 'router|gate')
    GROUP BY comparison_id, op
    QUALIFY row_number() OVER (PARTITION BY comparison_id ORDER BY max(seq) DESC, op) = 1
),
unexamined AS (
    SELECT comparison_id, list(rank ORDER BY rank) AS ranks
    FROM (
        SELECT comparison_id, rank, count(*) FILTER (status = 'compared') AS compared,
            bool_and(ranks > 1) AS is_like_others
        FROM (SELECT *, count(DISTINCT rank) OVER (PARTITION BY comparison_id, op) AS ranks FROM pairs)
        GROUP BY comparison_id, rank
        -- A rank that died early has only the first of the tensors that the others have.
        QUALIFY compared = 0 OR (is_like_others AND 2 * compared < max(compared) OVER (PARTITION BY comparison_id))
    )
    -- A single-rank reference applies to all ranks, so its unmatched tensors belong to no rank.
    WHERE rank IS NOT NULL
    GROUP BY ALL
),
captured AS (
    SELECT
        comparison_id, median(quantised_db) AS quantised_db,
        concat(mode(method ORDER BY method), ' quantisation of ', concat_ws(' and ',
            'weights to ' || mode(weight_bits ORDER BY weight_bits),
            'activations to ' || mode(activation_bits ORDER BY activation_bits)
        ), ' bits') AS quantisation
    FROM raw_comparisons
    JOIN _quantised_tensors ON run IN (reference_run, target_run)
    GROUP BY ALL
)
SELECT
    reference_run, target_run, compared, not_compared, only_reference, only_target, min_sqnr_db,
    coalesce(
        if(is_precision_known, precision || ', with ', '') || coalesce(
            quantisation, printf('weights that seem quantised (%.0f dB at the first layer)', weight_noise_db)),
        precision, 'exact'
    ) AS precision,
    least(precision_db, coalesce(quantised_db, weight_noise_db)) AS precision_db,
    options, output, output_sqnr_db,
    coalesce(unexamined.ranks, []) AS unexamined_ranks,
    coalesce((options -> 'unmatched_mapping')::VARCHAR[], []) AS unmatched_mapping,
    (options ->> 'baseline') IS NULL AND (
        weight_noise_db IS NOT NULL
        OR coalesce(NOT (is_precision_known OR is_recorded) AND least(best_db, first_db) BETWEEN -1000 AND 90, false)
    ) AS is_precision_assumed,
    output_kl, top1_agreement
FROM raw_comparisons
JOIN counts USING (comparison_id)
LEFT JOIN _comparison_precisions USING (comparison_id)
LEFT JOIN _weight_noise USING (comparison_id)
LEFT JOIN captured USING (comparison_id)
LEFT JOIN outputs USING (comparison_id)
LEFT JOIN logits USING (comparison_id)
LEFT JOIN unexamined USING (comparison_id)
ORDER BY reference_run, target_run;
