-- One row a comparison, with the precision that its run is taken to have: the user's word, else the coarsest that a
-- quarter of its tensors, and at least two, have. One coarse tensor in a fine run is a fault, not a precision.
CREATE VIEW stg_comparison_precisions AS
WITH measured AS (
    SELECT
        comparison_id,
        any_value(options ->> 'precision') AS declared,
        count(*) AS judged_count,
        list(rounding_db ORDER BY rounding_db)[if(count(*) < 3, 1, greatest(2, count(*) // 4))] AS measured_db,
        mode(target_dtype ORDER BY target_dtype) AS usual_dtype,
        quantile_disc(judged_db, 0.9) AS best_db,
        quantile_disc(judged_db, 0.5) AS median_db
    FROM stg_pairs
    WHERE status = 'compared' AND NOT is_discrete
    GROUP BY ALL
)
SELECT
    comparison_id, judged_count, best_db, median_db,
    coalesce(formats.rounding_db, measured_db) AS precision_db,
    -- Anything can be dumped as float32, so that type alone does not show what the run computed in.
    declared IS NOT NULL OR measured_db < 100 AS is_precision_known,
    CASE
        WHEN declared IS NOT NULL THEN declared || ', as given'
        WHEN measured_db >= 100 AND best_db < 90 THEN printf('that of its best tensors, %.0f dB', best_db)
        WHEN measured_db >= stored.rounding_db - 3 THEN usual_dtype
        ELSE printf('about %.0f significant bits, from the spacing of its values', (measured_db - 1.8) / 6.02)
    END AS precision
FROM measured
LEFT JOIN stg_precisions AS formats ON formats.precision = declared
LEFT JOIN stg_precisions AS stored ON stored.precision = usual_dtype;
