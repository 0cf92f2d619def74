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
-- operator_id   The event_id of the innermost operator around that call; NULL where a graph gave the operator.
-- operator      That operator's name, or the ONNX node's. In a graph, that of the matching launch, which also gives
--               the shapes and the module.
-- input_shapes  Its Input Dims, as written; needs record_shapes.
-- input_types   Its Input type, as written.
-- annotation    The innermost record_function range around the launch, other than a step, module or nccl range. For a
--               backward kernel outside any such range, the range that called backward.
-- module        The innermost module around the launch: Linear_3 from with_stack, or a path from tracemill.capture.
-- is_inferred   Whether its operator is from an eager run, or from a capture that fits its graph only in part.
CREATE VIEW kernels AS
SELECT
    run, source_id, rank, event_id, step, device, stream, name, family, start_ns, dur_ns,
    launch_id, launch, operator_id, operator, input_shapes, input_types, annotation, module,
    has_inferred_operator AS is_inferred
FROM device_work
LEFT JOIN _signatures USING (source_id, signature);
