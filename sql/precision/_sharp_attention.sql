-- One row per pair that an attention with very large scores fed, with how far that can amplify rounding beyond the
-- usual. Softmax turns the scores' absolute error into a relative one, so its output's error grows with them.
CREATE VIEW _sharp_attention AS
WITH factors AS (
    SELECT source_id, name || '#' || call AS input, op_type, greatest(abs(min), abs(max)) AS peak
    FROM raw_tensors
    WHERE op_type IN ('AttentionQuery', 'AttentionKey')
),
fed AS (
    SELECT
        source_id, tensor_id,
        max(peak) FILTER (op_type = 'AttentionQuery') * max(peak) FILTER (op_type = 'AttentionKey') AS product
    FROM (SELECT source_id, tensor_id, unnest(inputs) AS input FROM raw_tensors SEMI JOIN factors USING (source_id))
    JOIN factors USING (source_id, input)
    GROUP BY ALL
),
sides AS (
    SELECT
        comparison_id, pair_id, unnest([reference_source_id, target_source_id]) AS source_id,
        unnest([reference_tensor_id, target_tensor_id]) AS tensor_id
    FROM tensor_pairs
)
SELECT comparison_id, pair_id, 20 * log10(greatest(min(product), 1) / threshold.usual_attention_product())
    AS amplified_db
FROM sides JOIN fed USING (source_id, tensor_id)
GROUP BY ALL
HAVING min(product) > threshold.usual_attention_product();
