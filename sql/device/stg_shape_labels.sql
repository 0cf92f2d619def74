-- One row per run and recorded input shapes, in readable form: [512, 141x512]. Arguments that are not tensors are left
-- out, since their number changes between versions of PyTorch.
CREATE VIEW stg_shape_labels AS
SELECT
    run, input_shapes,
    nullif(replace(regexp_replace(
        regexp_replace(regexp_replace(replace(input_shapes, ' ', ''), '\[\],|,\[\]', '', 'g'), '(\d),', '\1x', 'g'),
        '\[([\dx]*)\]', '\1', 'g'), ',', ', '), '[]') AS shapes
FROM (SELECT DISTINCT run, input_shapes FROM stg_work_operators WHERE input_shapes <> '[]');
