-- One row a compared pair, with the SQNR that it inherited: the worst of the tensors that fed it, where the dump
-- names them, else that of the activation before it.
CREATE VIEW stg_inherited_errors AS
WITH pairs AS (SELECT * FROM stg_pairs WHERE status = 'compared'),
edges AS (
    SELECT *, unnest(coalesce(target_inputs, reference_inputs)) AS input FROM pairs
),
-- A module that is called again has the same name again, and its latest call is the one that fed this.
fed AS (
    SELECT comparison_id, pair_id, min(input_db) AS inputs_db
    FROM (
        SELECT edges.comparison_id, edges.pair_id, arg_max(feeder.judged_db, feeder.seq) AS input_db
        FROM edges
        JOIN pairs AS feeder
            ON feeder.comparison_id = edges.comparison_id AND feeder.target_name = edges.input
            AND feeder.step IS NOT DISTINCT FROM edges.step AND feeder.rank IS NOT DISTINCT FROM edges.rank
            AND feeder.seq < edges.seq AND NOT feeder.is_discrete
        GROUP BY edges.comparison_id, edges.pair_id, edges.input
    )
    GROUP BY ALL
)
SELECT
    comparison_id, pair_id,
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
