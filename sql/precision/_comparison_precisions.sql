-- One row per comparison, with the precision assumed for its run: the one that the user gave, or else the coarsest that
-- a quarter of its tensors (and at least two) have. A single coarse tensor in a high-precision run counts as a fault,
-- unless the dump itself says that it was quantised. Where a capture or a graph names the quantisers, each tensor has
-- its own precision, and this is that of the rest.
CREATE VIEW _comparison_precisions AS
WITH judged AS (
    SELECT
        comparison_id,
        any_value(declared_precision) AS declared,
        count(*) AS judged_count,
        any_value(reference_run) AS reference_run,
        any_value(target_run) AS target_run,
        mode(target_dtype ORDER BY target_dtype) AS usual_dtype,
        quantile_disc(judged_db, 0.9) AS best_db,
        quantile_disc(judged_db, 0.5) AS median_db,
        arg_min(judged_db, (step, seq)) FILTER (seq IS NOT NULL AND role <> 'parameter') AS first_db
    FROM tensor_pairs
    WHERE status = 'compared' AND NOT is_discrete
    GROUP BY ALL
),
spacings AS (
    SELECT
        comparison_id,
        list(rounding_db ORDER BY rounding_db)[if(count(*) < 3, 1, greatest(2, count(*) // 4))] AS spacing_db
    FROM (
        SELECT comparison_id, median(if(names_quantisers, format_db, rounding_db)) AS rounding_db
        FROM tensor_pairs
        JOIN _comparison_records USING (comparison_id)
        WHERE status = 'compared' AND NOT is_discrete
        GROUP BY comparison_id, op
    )
    GROUP BY ALL
),
-- Inside a delegate only the dequantise node shows, and not the type; 8 bits is the usual one. Under mixed
-- precision, the outputs that a capture selected may all be float32.
quantised AS (
    SELECT run, arg_min(precision, rounding_db) AS quantised_dtype, min(rounding_db) AS quantised_db
    FROM (
        SELECT run, if(scales IS NULL, 'int8', dtype) AS precision
        FROM raw_tensors
        WHERE (scales IS NOT NULL OR (contains(lower(op_type), 'dequantize') AND role IS DISTINCT FROM 'parameter'))
            AND run NOT IN (SELECT run FROM _quantised_tensors)
        UNION
        SELECT run, CASE WHEN bf16 THEN 'bfloat16' WHEN fp16 THEN 'float16' END
        FROM run_precision
        WHERE run IN (SELECT run FROM raw_sources WHERE format = 'captured_layers')
    )
    JOIN _number_formats USING (precision)
    GROUP BY run
),
measured AS (
    SELECT
        judged.*, spacing_db, is_complete OR names_quantisers AS is_recorded, is_complete,
        least(spacing_db, own.quantised_db, theirs.quantised_db) AS measured_db,
        if(theirs.quantised_db < coalesce(own.quantised_db, 1000), theirs.quantised_dtype, own.quantised_dtype)
            AS quantised_dtype
    FROM judged
    JOIN spacings USING (comparison_id)
    JOIN _comparison_records USING (comparison_id)
    LEFT JOIN quantised AS own ON own.run = target_run
    LEFT JOIN quantised AS theirs ON theirs.run = reference_run
)
SELECT
    comparison_id, judged_count, best_db, median_db, first_db, is_recorded,
    coalesce(formats.rounding_db, measured_db) AS precision_db,
    -- Anything can be dumped as float32, so that type alone does not show what the run computed in.
    declared IS NOT NULL OR measured_db < 100 OR is_complete AS is_precision_known,
    CASE
        WHEN declared IS NOT NULL THEN declared || ', as given'
        WHEN measured_db < spacing_db THEN quantised_dtype
        WHEN NOT is_precision_known AND best_db < 90 AND isfinite(best_db)
            THEN printf('that of its best tensors, %.0f dB', best_db)
        WHEN measured_db >= stored.rounding_db - 3 THEN usual_dtype
        ELSE printf('about %.0f significant bits, from the spacing of its values', (measured_db - 1.8) / 6.02)
    END AS precision
FROM measured
LEFT JOIN _number_formats AS formats ON formats.precision = declared
LEFT JOIN _number_formats AS stored ON stored.precision = usual_dtype;
