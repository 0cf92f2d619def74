-- One row a kernel, copy or fill, with the code that launched it. A graph launch owns all the work of its graph.
-- Where the launch is not in the file, all that depends on it is NULL.
--
-- run           The run's name.
-- source_id     Joins to sources.
-- rank          The source's rank.
-- event_id      Joins to events.
-- step          The step that launched it.
-- device        As in device_time.
-- stream        The stream, as text.
-- name          The kernel's full name.
-- family        gemm, attention, convolution, normalisation, softmax, elementwise, reduction, pooling, indexing,
--               optimizer, communication, copy, fill or other; unknown if no rule recognises its name.
-- start_ns      When it began.
-- dur_ns        How long it took.
-- launch_id     The event_id of the host call that launched it.
-- launch        That call's name.
-- operator_id   The event_id of the innermost operator around that call.
-- operator      That operator's name, or the ONNX node's.
-- input_shapes  Its Input Dims, as written; needs record_shapes.
-- input_types   Its Input type, as written.
-- annotation    The innermost record_function range around the launch, other than a step, module or nccl range.
--               For a backward kernel without one, the range that called backward.
-- module        The innermost module around the launch: Linear_3 from with_stack, or a path from tracemill.capture.
CREATE VIEW kernels AS
WITH ranges AS (SELECT * FROM stg_innermost_ranges),
work AS MATERIALIZED (
    SELECT
        work.run, work.source_id, rank, work.event_id, step, device, stream, work.name, family, start_ns, dur_ns,
        launch_id, launch, operator_id,
        if(work.tid = '-1', regexp_replace(args ->> 'parent_name', '_kernel_time$', ''), NULL) AS node,
        CASE WHEN launch_ns < annotations.until_ns THEN annotations.name WHEN launch_ns < callers.until_ns THEN callers.name
        END AS annotation,
        if(launch_ns < modules.until_ns, modules.name[12:], NULL) AS module
    FROM (FROM stg_launched_work LEFT JOIN stg_autograd_threads USING (run, source_id, launch_pid, launch_tid)) AS work
    ASOF LEFT JOIN (SELECT * FROM ranges WHERE kind = 'annotation') AS callers
        ON callers.source_id = work.source_id AND callers.pid = launch_pid AND callers.tid = caller_tid
        AND launch_ns >= callers.at_ns
    ASOF LEFT JOIN (SELECT * FROM ranges WHERE kind = 'annotation') AS annotations
        ON annotations.source_id = work.source_id AND annotations.pid = launch_pid AND annotations.tid = launch_tid
        AND launch_ns >= annotations.at_ns
    ASOF LEFT JOIN (SELECT * FROM ranges WHERE kind = 'module') AS modules
        ON modules.source_id = work.source_id AND modules.pid = launch_pid AND modules.tid = launch_tid
        AND launch_ns >= modules.at_ns
    LEFT JOIN stg_owning_operators AS owners ON owners.source_id = work.source_id AND owners.event_id = launch_parent_id
)
SELECT
    run, source_id, rank, event_id, step, device, stream, name, family, start_ns, dur_ns,
    launch_id, launch, operator_id, coalesce(operator, node) AS operator,
    coalesce(operator_args ->> 'Input Dims', operator_args ->> 'Input dims') AS input_shapes,
    operator_args ->> 'Input type' AS input_types,
    annotation, module
FROM work
LEFT JOIN (
    SELECT run, source_id, event_id AS operator_id, name AS operator, args AS operator_args FROM raw_trace_events
) USING (run, source_id, operator_id);
