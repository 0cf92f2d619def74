-- One row per piece of device work, with the innermost operator and module around its launch, and that operator's
-- inputs as written. Calls with the same signature have the same operator and inputs, so those are parsed only once.
-- Stored per source.
-- Only with device work.
CREATE VIEW stg_work_operators AS
WITH RECURSIVE others AS MATERIALIZED (
    SELECT source_id, event_id, parent_id FROM stg_spans
    WHERE parent_id IS NOT NULL AND (role <> 'operator' OR starts_with(name, 'ProfilerStep#'))
),
-- Each walk up from a launch stops at the first operator, which is nearly always its parent.
ancestors AS (
    SELECT DISTINCT source_id, launch_parent_id, launch_parent_id AS event_id FROM stg_launched_work
    UNION ALL
    SELECT source_id, launch_parent_id, parent_id FROM ancestors JOIN others USING (source_id, event_id)
),
operators AS (
    SELECT
        source_id, launch_parent_id, event_id AS operator_id, name AS operator,
        args ->> ['Input Dims', 'Input dims', 'Input type', 'Input Strides', 'Concrete Inputs'] AS inputs
    FROM stg_spans JOIN ancestors USING (source_id, event_id)
    WHERE role = 'operator' AND NOT starts_with(name, 'ProfilerStep#')
),
modules AS MATERIALIZED (SELECT * FROM stg_innermost_ranges WHERE kind = 'module'),
in_modules AS (
    SELECT work.source_id, event_id, modules.name[12:] AS module
    FROM (SELECT * FROM stg_launched_work SEMI JOIN modules USING (source_id)) AS work
    ASOF JOIN modules ON modules.source_id = work.source_id AND modules.pid = launch_pid AND modules.tid = launch_tid
        AND launch_ns >= modules.at_ns
    WHERE launch_ns < modules.until_ns
),
work AS (
    SELECT
        work.run, work.source_id, work.event_id, launch_parent_id,
        if(work.tid = '-1', regexp_replace(args ->> 'parent_name', '_kernel_time$', ''), args ->> 'Operator name')
            AS node,
        module
    FROM stg_launched_work AS work
    LEFT JOIN in_modules USING (source_id, event_id)
)
SELECT
    run, source_id, event_id, operator_id, coalesce(operator, node) AS operator, module,
    coalesce(inputs[1], inputs[2]) AS input_shapes, inputs[3] AS input_types, inputs[4] AS input_strides,
    inputs[5] AS input_values,
    if(input_shapes IS NULL, NULL, hash(operator, inputs)) AS signature
FROM work
LEFT JOIN operators USING (source_id, launch_parent_id);
