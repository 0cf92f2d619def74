-- One row per compared pair, with the SQNR that it inherited: the worst of the tensors that fed it, where the dump
-- names them, else that of the activation before it.
-- @stored: comparison
CREATE VIEW _inherited_errors AS
WITH pairs AS (SELECT * FROM tensor_pairs WHERE status = 'compared'),
fed AS (
    SELECT comparison_id, pair_id, min(feeder_db) AS inputs_db FROM _feeders WHERE is_compared AND NOT is_discrete
    GROUP BY ALL
)
SELECT
    reference_run, target_run, comparison_id, pair_id,
    CASE WHEN seq IS NOT NULL AND role <> 'parameter' AND NOT is_discrete THEN coalesce(
        inputs_db,
        last_value(if(role <> 'parameter' AND NOT is_discrete, judged_db, NULL) IGNORE NULLS) OVER (
            PARTITION BY comparison_id, step, rank ORDER BY seq, pair_id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ),
        greatest(rounding_db, judged_db)
    ) END AS inherited_db
FROM pairs
LEFT JOIN fed USING (comparison_id, pair_id);
