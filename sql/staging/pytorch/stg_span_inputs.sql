-- One row per operator's span, with its inputs as written.
-- @inline
CREATE VIEW stg_span_inputs AS
SELECT run, source_id, event_id, op, coalesce(inputs[1], inputs[2], inputs[3]) AS input_shapes, inputs[4] AS input_types
FROM (
    SELECT run, source_id, event_id, name AS op,
        args ->> ['Input Dims', 'Input dims', 'input_type_shape', 'Input type'] AS inputs
    FROM stg_events
    WHERE role = 'operator'
);
