-- One row per source and operator, with the shapes that it was called on: of those that launched work, or of all in a
-- trace that has none.
-- @stored: source
-- @needs: _op_sums
CREATE VIEW _op_shapes AS
WITH shapes AS (
    SELECT DISTINCT source_id, op, shapes FROM _operator_sums JOIN _signatures USING (source_id, signature)
    UNION ALL
    SELECT source_id, op, replace(input_shapes, ' ', '')
    FROM (
        SELECT DISTINCT source_id, op, input_shapes
        FROM _span_inputs SEMI JOIN (FROM _traces ANTI JOIN _operator_sums USING (source_id)) USING (source_id)
    )
)
SELECT source_id, op, list(DISTINCT shapes ORDER BY shapes)[:threshold.listed_shapes()] AS shapes
FROM shapes
WHERE shapes IS NOT NULL
GROUP BY source_id, op;
