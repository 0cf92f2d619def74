-- One row a comparison of two runs' tensors.
--
-- reference_run   The run that is taken to be right.
-- target_run      The run under test.
-- compared        Pairs that were measured.
-- not_compared    Pairs that could not be: their shapes differ, or something needed is missing.
-- only_reference  Tensors of the reference without a partner.
-- only_target     Tensors of the target without a partner.
-- min_sqnr_db     The worst SQNR.
-- precision       What first_divergence takes the run's precision to be, in words.
-- precision_db    The SQNR that rounding to that precision leaves.
-- options         The options that it was made with, as JSON.
CREATE VIEW comparisons AS
WITH counts AS (
    SELECT
        comparison_id,
        count(*) FILTER (status = 'compared') AS compared,
        count(*) FILTER (status IN ('shape_mismatch', 'not_comparable')) AS not_compared,
        count(*) FILTER (status = 'only_reference') AS only_reference,
        count(*) FILTER (status = 'only_target') AS only_target,
        min(sqnr_db) AS min_sqnr_db
    FROM stg_pairs
    GROUP BY ALL
)
SELECT
    reference_run, target_run, compared, not_compared, only_reference, only_target, min_sqnr_db,
    coalesce(precision, 'exact') AS precision, precision_db, options
FROM raw_comparisons
JOIN counts USING (comparison_id)
LEFT JOIN stg_comparison_precisions USING (comparison_id)
ORDER BY reference_run, target_run;
