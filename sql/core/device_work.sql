-- One row per kernel, copy or fill, for every vendor, with the code that launched it. A graph launch owns all the work
-- of its graph. If the launch is not in the file, the columns that depend on it are NULL.
--
-- run               The run's name.
-- source_id         Joins to sources.
-- rank              The source's rank.
-- event_id          Joins to events.
-- device            As in device_time.
-- stream            The stream, as text.
-- name              The kernel's full name.
-- kind              compute, communication, copy or fill.
-- family            As in kernels.
-- start_ns          When it began.
-- dur_ns            How long it took.
-- own_ns            dur_ns, less the time for which it waited for the kernel before it on its stream. A kernel can
--                   start early, by programmatic dependent launch.
-- step_id           Joins to steps.
-- marker            The kind of step that launched it, as in iterations.
-- step              That step.
-- launch_id         The event_id of the host call that launched it.
-- launch            That call's name.
-- launch_ns         When that call began.
-- launch_dur_ns     How long it took.
-- issued_ns         When the launch was handed to the device's runtime, and no later than start_ns.
-- handed_ns         The same, but after a slow launch of kernels: when that returned, or when the first of them began.
-- thread_id         The launching thread, as in spans.
-- is_replayed       Whether a graph's replay launched it.
-- operator_id       The event_id of the innermost operator around the launch; NULL where a graph gave the operator.
-- operator          That operator's name, or the ONNX node's or XLA op's. In a graph, that of the matching launch.
-- signature         Equal for calls of one operator with equal inputs.
-- annotation        As in kernels.
-- module            As in kernels.
-- op                Its familiar name: the operator's, or else its own. Collectives and unmatched kernels of a graph
--                   keep their own, because their operator is only a wrapper.
-- direction         For a copy or fill, the kind in copies.
-- size_bytes        For a copy or fill, its size.
-- host_memory       For a copy, pageable or pinned, where the trace says.
-- is_queued_before  Whether it was launched before the recording began.
-- has_lost_launch   Whether its launch should be in the file, and is not.
-- since_ns          The start of the stretch of the steady state that it lies in; NULL if that has no known start.
-- until_ns          The end of that stretch; NULL if it has no known end.
-- is_steady         Whether it lies in the steady state, wholly or in part.
-- is_ranked         Whether it was also launched in the steady state, so that rankings count it.
-- call_id           Equal for the work of one call of an operator; NULL where op is no operator.
-- has_inferred_operator  As is_inferred in kernels.
-- graph_tokens      As in serving_steps.
-- @stored: source
-- @needs: stg_device_work
CREATE VIEW device_work AS
WITH stretches AS (
    SELECT work.source_id, event_id, since_ns, until_ns, coalesce(start_ns < until_ns, true) AS is_steady
    FROM (SELECT source_id, event_id, start_ns, end_ns FROM stg_device_work) AS work
    ASOF JOIN (SELECT *, coalesce(since_ns, -(1::BIGINT << 62)) AS from_ns FROM _stretches) AS stretches
        ON stretches.source_id = work.source_id AND end_ns >= from_ns
),
slow_launches AS (
    SELECT source_id, launch_id, min(least(start_ns, launch_ns + launch_dur_ns)) AS done_ns
    FROM stg_device_work
    WHERE launch_dur_ns >= threshold.slow_launch_ns() AND activity IN ('launch', 'graph launch')
    GROUP BY ALL
),
-- Numbers alone are held for each kernel. The names are joined by them.
origins AS MATERIALIZED (SELECT *, hash(source_id, graph_id, name_key, repeat) AS origin_key FROM _graph_operators),
replayed AS (
    SELECT source_id, event_id, hash(source_id, graph_id, name_key, repeat) AS origin_key
    FROM stg_replayed_work JOIN (FROM _replays SEMI JOIN origins USING (source_id, graph_id))
        USING (source_id, launch_id)
)
SELECT
    run, source_id, rank, event_id, device, stream, name, kind, family, start_ns, dur_ns,
    dur_ns - coalesce(early_ns, 0) AS own_ns, step_id, marker, step,
    launch_id, launch, launch_ns, launch_dur_ns, if(issued_ns > start_ns, start_ns, issued_ns) AS issued_ns,
    coalesce(done_ns, if(issued_ns > start_ns, start_ns, issued_ns)) AS handed_ns,
    caller_key AS thread_id, coalesce(activity = 'graph launch', false) AS is_replayed,
    if(origins.call IS NULL, operator_id, NULL) AS operator_id,
    coalesce(origins.operator, own.operator, node) AS operator,
    if(origins.call IS NULL, own.signature, origins.signature) AS signature, annotation,
    coalesce(origins.module, ranges.module) AS module,
    CASE WHEN kind = 'communication' THEN name WHEN is_replayed THEN coalesce(origins.operator, name)
        ELSE coalesce(own.operator, node, name)
    END AS op,
    direction, size_bytes, host_memory, is_queued_before, has_lost_launch, since_ns, until_ns,
    coalesce(is_steady, false) AS is_steady,
    coalesce(is_steady, false) AND NOT is_queued_before AND coalesce(launch_ns >= since_ns, true) AS is_ranked,
    CASE
        WHEN kind = 'communication' THEN NULL
        WHEN is_replayed THEN if(origins.call IS NULL, NULL, hash(launch_id, origins.call))
        ELSE coalesce(own.operator_id, if(node IS NULL, NULL, event_id))::UBIGINT
    END AS call_id,
    coalesce(is_inferred, false) AS has_inferred_operator, graph_tokens
FROM (SELECT * EXCLUDE (call_id) FROM stg_device_work)
LEFT JOIN (SELECT source_id, event_id, step_id FROM _work_steps) USING (source_id, event_id)
LEFT JOIN (SELECT source_id, event_id, early_ns FROM _stream_order WHERE early_ns > 0) USING (source_id, event_id)
LEFT JOIN slow_launches USING (source_id, launch_id)
LEFT JOIN stretches USING (source_id, event_id)
LEFT JOIN (SELECT source_id, event_id, direction, size_bytes, host_memory FROM stg_copies) USING (source_id, event_id)
LEFT JOIN (SELECT * EXCLUDE (inputs) FROM stg_enclosing_operators) AS own USING (source_id, parent_id)
LEFT JOIN stg_launch_ranges AS ranges USING (source_id, launch_id)
LEFT JOIN replayed USING (source_id, event_id)
LEFT JOIN (SELECT * EXCLUDE (source_id, name_key) FROM origins) AS origins USING (origin_key)
LEFT JOIN (SELECT source_id, step_id, marker, step FROM steps) USING (source_id, step_id)
JOIN (SELECT name_key, name FROM stg_kernel_names) USING (name_key)
JOIN (SELECT run, source_id, rank FROM stg_traces) USING (source_id);
