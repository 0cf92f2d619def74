-- One row per matrix product, convolution or attention call with shapes, in a trace without device work. Of those that
-- nest, only the outermost counts.
-- Stored per source.
CREATE VIEW stg_host_products AS
WITH counted AS (
    SELECT operator FROM stg_product_operators
    UNION ALL SELECT operator FROM stg_convolution_operators
    UNION ALL SELECT operator FROM stg_attention_operators
),
wanted AS MATERIALIZED (
    SELECT source_id, operator AS name FROM (FROM raw_sources ANTI JOIN stg_launched_work USING (source_id)), counted
),
calls AS (
    SELECT
        run, source_id, event_id AS operator_id, name AS operator, start_ns, dur_ns,
        args ->> ['Input Dims', 'Input dims', 'Input type', 'Input Strides', 'Concrete Inputs'] AS inputs
    FROM stg_spans SEMI JOIN wanted USING (source_id, name)
    WHERE role = 'operator'
    QUALIFY coalesce(start_ns >= max(end_ns) OVER (PARTITION BY run, source_id, pid, tid
        ORDER BY start_ns, end_ns DESC, event_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), true)
)
SELECT
    * EXCLUDE (inputs),
    coalesce(inputs[1], inputs[2]) AS input_shapes, inputs[3] AS input_types, inputs[4] AS input_strides,
    inputs[5] AS input_values, hash(operator, inputs) AS signature
FROM calls
WHERE input_shapes IS NOT NULL;
