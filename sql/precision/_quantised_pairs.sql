-- One row per compared pair that a recorded quantiser touched since the pairs that fed it, with the SQNR that its bit
-- width allows and, if its values lie on that quantiser's grid, the SQNR that the step allows.
CREATE VIEW _quantised_pairs AS
WITH touched AS (
    SELECT comparison_id, pair_id, min(quantised_db) AS quantised_db, min(activation_bits) AS activation_bits
    FROM (
        SELECT
            comparison_id, pair_id, unnest([reference_source_id, target_source_id]) AS source_id,
            unnest([reference_tensor_id, target_tensor_id]) AS tensor_id
        FROM tensor_pairs
        UNION ALL
        SELECT comparison_id, pair_id, source_id, tensor_id FROM _feeders WHERE NOT is_compared
    )
    JOIN _quantised_tensors USING (source_id, tensor_id)
    GROUP BY ALL
)
SELECT
    comparison_id, pair_id, quantised_db,
    -- Rows of a quantised table have the whole table's step. An activation's should suit its own range.
    CASE
        WHEN activation_bits IS NULL AND regexp_matches(op_type, 'Embed|Gather') THEN grid_db
        WHEN step_size * pow(2, coalesce(activation_bits, try_cast(regexp_extract(target_dtype, 'int(\d+)', 1) AS INT)))
            <= threshold.spare_range() * 2 * reference_peak THEN grid_db
    END AS own_grid_db
FROM tensor_pairs
LEFT JOIN touched USING (comparison_id, pair_id)
WHERE status = 'compared' AND (quantised_db IS NOT NULL OR has_scale);
