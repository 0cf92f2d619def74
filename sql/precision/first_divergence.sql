-- One row a comparison that has a fault; none for a healthy one. It names the op at which the fault enters, which is
-- seldom the worst: the first with a new NaN or infinity, or with an error that neither the run's precision nor the
-- tensors before it explain.
--
-- reference_run  The run that is taken to be right.
-- target_run     The run under test.
-- op             The tensor, as in op_precision; NULL if several are faulty and their order is unknown.
-- module         Its PyTorch module path, where one is known.
-- step           Its step.
-- rank           Its rank.
-- seq            Its place in the execution order.
-- kind           nonfinite (a new NaN or infinity, or a lost mask) or error.
-- sqnr_db        Its SQNR.
-- limit_db       The SQNR below which it counted as a fault.
-- confidence     high; medium: within 6 dB of the limit, or fewer than three tensors came before; low: none did, the
--                order is unknown, or a lower precision than the dump shows would look the same.
-- reason         A sentence with the figures.
CREATE VIEW first_divergence AS
WITH faults AS (
    SELECT
        *,
        count(DISTINCT op) OVER (PARTITION BY comparison_id, step) AS faulty_ops,
        new_nonfinite_count > 0 OR is_mask_lost AS is_nonfinite,
        concat(
            '''', op, '''', ' at step ' || step, ' on rank ' || rank,
            CASE
                WHEN new_nonfinite_count > 0 THEN printf(
                    ' has %d NaN or infinite value%s that the reference does not have',
                    new_nonfinite_count, if(new_nonfinite_count = 1, '', 's'))
                WHEN is_mask_lost THEN printf(
                    ' has ordinary values in %d of the places that the reference masks with infinity',
                    nonfinite_mismatches)
                WHEN is_discrete THEN printf(
                    ' holds other indices or flags (up to %.0f apart), which nothing before it explains', max_abs_error)
                WHEN judged_db = '-inf'::DOUBLE
                    THEN printf(' reaches %.3g where the reference is all zero', max_abs_error * unit)
                ELSE printf(' has an SQNR of %.1f dB (an error of %.3g%%)', judged_db, 100 * pow(10, -judged_db / 20))
            END
        ) AS symptom
    FROM stg_fault_limits
    WHERE is_fault
    QUALIFY row_number() OVER (
        PARTITION BY comparison_id ORDER BY coalesce(step, 0), seq NULLS LAST, NOT is_nonfinite, judged_db, pair_id
    ) = 1
),
placed AS (SELECT *, seq IS NOT NULL OR faulty_ops = 1 AS is_placed FROM faults)
SELECT
    reference_run, target_run,
    if(is_placed, op, NULL) AS op,
    if(is_placed, module, NULL) AS module,
    step,
    if(is_placed, rank, NULL) AS rank,
    seq,
    if(is_nonfinite, 'nonfinite', 'error') AS kind,
    if(is_placed, sqnr_db, NULL) AS sqnr_db,
    if(is_discrete, NULL, limit_db) AS limit_db,
    CASE
        WHEN seq IS NULL THEN 'low'
        WHEN is_nonfinite THEN 'high'
        WHEN history_count = 0 OR could_be_precision THEN 'low'
        WHEN history_count < 3 OR judged_db > limit_db - 6 THEN 'medium'
        ELSE 'high'
    END AS confidence,
    concat(
        CASE WHEN seq IS NULL AND judged_count IS DISTINCT FROM 1 THEN printf(
            'Neither dump records the execution order, so tracemill cannot tell which came first; %s ',
            if(faulty_ops = 1, 'only one tensor stands out:', faulty_ops || ' tensors are faulty, and the worst,'))
        END,
        symptom,
        CASE
            WHEN is_nonfinite OR is_discrete THEN ''
            WHEN seq IS NULL THEN printf(', where %.1f dB or more was expected', limit_db)
            WHEN history_db IS NULL THEN printf(', as the first tensor, where %.1f dB or more was expected', limit_db)
            WHEN history_db = 'inf'::DOUBLE THEN printf(', while all that %s it is exact', if(upstream_db IS NULL, 'came before', 'fed'))
            ELSE printf(', while nothing %s it is below %.1f dB', if(upstream_db IS NULL, 'before', 'upstream of'), history_db)
        END,
        CASE WHEN is_precision_known AND NOT (is_nonfinite OR is_discrete)
            THEN printf('; rounding to the run''s precision (%s) leaves %.0f dB', precision, precision_db)
        END,
        '.',
        CASE
            WHEN is_nonfinite OR is_discrete THEN ''
            WHEN sum_squared_target = 0 THEN ' It is all zero.'
            WHEN is_scale_error THEN printf(' It is the reference times %.4g.', sum_products / sum_squared_reference)
        END,
        CASE WHEN role = 'input' THEN ' This is an input, so the fault lies just before its module.' END,
        ' Note: ' || note || '.',
        CASE WHEN could_be_precision AND NOT is_nonfinite THEN printf(
            ' Quantised weights, or computing in a lower precision than is dumped, would look the same. '
            || 'If that is so, name it with --precision (such as %s) to look for a fault beyond it.',
            CASE WHEN judged_db > 55 THEN 'tf32' WHEN judged_db > 33 THEN 'int8' ELSE 'int4' END)
        END
    ) AS reason
FROM placed
ORDER BY reference_run, target_run;
