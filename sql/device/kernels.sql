-- One row per kernel, copy or fill, with the code that launched it. A graph launch owns all the work of its graph. If
-- the launch is not in the file, the columns that depend on it are NULL.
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
-- annotation    The innermost record_function range around the launch, other than a step, module or nccl range. For a
--               backward kernel outside any such range, the range that called backward.
-- module        The innermost module around the launch: Linear_3 from with_stack, or a path from tracemill.capture.
-- Stored per source.
CREATE VIEW kernels AS
WITH ranges AS (SELECT * FROM stg_innermost_ranges WHERE kind = 'annotation'),
work AS (
    SELECT
        work.run, work.source_id, rank, work.event_id, step, device, stream, work.name, family, start_ns, dur_ns,
        launch_id, launch,
        CASE WHEN launch_ns < annotations.until_ns THEN annotations.name WHEN launch_ns < callers.until_ns THEN callers.name
        END AS annotation
    FROM (FROM stg_launched_work LEFT JOIN stg_autograd_threads USING (run, source_id, launch_pid, launch_tid)) AS work
    ASOF LEFT JOIN ranges AS callers
        ON callers.source_id = work.source_id AND callers.pid = launch_pid AND callers.tid = caller_tid
        AND launch_ns >= callers.at_ns
    ASOF LEFT JOIN ranges AS annotations
        ON annotations.source_id = work.source_id AND annotations.pid = launch_pid AND annotations.tid = launch_tid
        AND launch_ns >= annotations.at_ns
)
SELECT
    run, source_id, rank, event_id, step, device, stream, name, family, start_ns, dur_ns,
    launch_id, launch, operator_id, operator, input_shapes, input_types, annotation, module
FROM work
JOIN stg_work_operators USING (run, source_id, event_id);
