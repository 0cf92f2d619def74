-- One row per source and signature of an operator's call, with its inputs as written. shapes is their short form, such
-- as [512, 141x512]. It leaves out arguments that are not tensors, whose number changes between versions of PyTorch.
CREATE VIEW stg_signatures AS
SELECT
    source_id, signature, operator,
    coalesce(inputs[1], inputs[2]) AS input_shapes, inputs[3] AS input_types, inputs[4] AS input_strides,
    inputs[5] AS input_values,
    nullif(replace(regexp_replace(
        regexp_replace(regexp_replace(replace(input_shapes, ' ', ''), '\[\],|,\[\]', '', 'g'), '(\d),', '\1x', 'g'),
        '\[([\dx]*)\]', '\1', 'g'), ',', ', '), '[]') AS written_shapes,
    if(input_shapes = '[]', NULL, written_shapes) AS shapes,
    -- Each vendor has its own operator for a convolution.
    if(pass = 'forward', 'aten::convolution', operator) AS common_operator
FROM (
    SELECT DISTINCT ON (source_id, signature) source_id, signature, operator, inputs
    FROM (
        FROM stg_enclosing_operators UNION ALL BY NAME FROM stg_host_products
        UNION ALL BY NAME
        SELECT source_id, signature, operator, inputs
        FROM (SELECT DISTINCT run, signature, operator, inputs FROM stg_templates WHERE signature IS NOT NULL)
        JOIN (FROM stg_traces SEMI JOIN stg_graph_launches USING (source_id)) USING (run)
    )
)
LEFT JOIN stg_convolution_operators USING (operator);
