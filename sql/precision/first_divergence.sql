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
-- kind           nonfinite or error.
-- sqnr_db        Its SQNR.
-- limit_db       The SQNR below which it counted as a fault.
-- confidence     high; medium: within 6 dB of the limit, or fewer than three tensors came before; low: none did, or
--                the order is unknown.
-- reason         A sentence with the figures.
CREATE VIEW first_divergence AS
WITH faults AS (
    SELECT
        *,
        count(DISTINCT op) OVER (PARTITION BY comparison_id, step) AS faulty_ops,
        new_nonfinite_count > 0 AS is_nonfinite,
        concat(
            '''', op, '''', ' at step ' || step, ' on rank ' || rank,
            CASE
                WHEN is_nonfinite THEN printf(
                    ' has %d NaN or infinite value%s that the reference does not have',
                    new_nonfinite_count, if(new_nonfinite_count = 1, '', 's'))
                WHEN is_discrete THEN ' holds other indices or flags, though nothing before it differs'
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
        WHEN history_count = 0 THEN 'low'
        WHEN history_count < 3 OR judged_db > limit_db - 6 THEN 'medium'
        ELSE 'high'
    END AS confidence,
    concat(
        CASE WHEN seq IS NULL THEN printf(
            'Neither dump records the execution order, so tracemill cannot tell which came first; %s ',
            if(faulty_ops = 1, 'only one tensor stands out:', faulty_ops || ' tensors are faulty, and the worst,'))
        END,
        symptom,
        CASE
            WHEN is_nonfinite OR is_discrete THEN ''
            WHEN seq IS NULL THEN printf(', where %.1f dB or more was expected', limit_db)
            WHEN history_db IS NULL THEN printf(', as the first tensor, where %.1f dB or more was expected', limit_db)
            WHEN history_db = 'inf'::DOUBLE THEN ', while all that came before it is exact'
            ELSE printf(', while nothing before it is below %.1f dB', history_db)
        END,
        CASE WHEN is_precision_known AND NOT (is_nonfinite OR is_discrete)
            THEN printf('; rounding to the run''s precision (%s) leaves %.0f dB', precision, precision_db)
        END,
        '.',
        CASE WHEN is_scale_error AND NOT is_nonfinite
            THEN printf(' It is the reference times %.4g.', sum_products / sum_squared_reference)
        END,
        CASE WHEN role = 'input' THEN ' This is an input, so the fault lies just before its module.' END,
        ' Note: ' || note || '.',
        CASE WHEN NOT (is_nonfinite OR is_discrete) AND (options ->> 'precision') IS NULL AND history_count < 3
            THEN ' If the run computes in a lower precision than it dumps, say so with --precision.'
        END
    ) AS reason
FROM placed
ORDER BY reference_run, target_run;
