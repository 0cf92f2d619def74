-- One row a communication kernel or gloo range, with its arguments in one spelling. A kernel without arguments, as
-- in traces before 2024, takes its name and input from the nccl:* range around its launch.
CREATE VIEW stg_collective_calls AS
WITH work AS (
    SELECT
        work.*,
        if(launch_ns < ranges.until_ns, ranges.name[6:], NULL) AS range_name,
        -- A range around several kernels does not say what each of them moved.
        if(launch_ns < ranges.until_ns AND count(*) OVER (PARTITION BY work.run, work.source_id, range_id) = 1,
            range_id, NULL) AS own_range_id
    FROM (SELECT * FROM stg_launched_work WHERE kind = 'communication') AS work
    ASOF LEFT JOIN (SELECT * FROM stg_innermost_ranges WHERE kind = 'nccl') AS ranges
        ON ranges.source_id = work.source_id AND ranges.pid = launch_pid AND ranges.tid = launch_tid
        AND launch_ns >= ranges.at_ns
),
kernels AS (
    SELECT
        run, source_id, rank, event_id, step, start_ns, dur_ns, launch_ns, 'nccl' AS backend,
        regexp_replace(name, '\(.*', '') AS kernel,
        coalesce(args ->> 'Collective name', range_name) AS written_name,
        try_cast(args ->> 'In msg nelems' AS BIGINT) AS in_elements,
        try_cast(args ->> 'Out msg nelems' AS BIGINT) AS out_elements,
        args ->> 'dtype' AS dtype,
        try_cast(args ->> 'Group size' AS INTEGER) AS group_size,
        args ->> 'Process Group Name' AS group_name,
        args ->> 'Process Group Ranks' AS group_members,
        args ->> 'In split size' AS in_splits,
        args ->> 'Out split size' AS out_splits,
        range_args
    FROM work
    LEFT JOIN (
        SELECT source_id, event_id AS own_range_id, args AS range_args FROM raw_trace_events WHERE starts_with(name, 'nccl:')
    ) USING (source_id, own_range_id)
),
gloo_ranges AS (
    SELECT
        spans.run, spans.source_id, spans.rank, spans.event_id, spans.start_ns, spans.dur_ns, 'gloo' AS backend,
        CASE WHEN spans.start_ns < markers.end_ns THEN markers.step END AS step,
        name AS kernel,
        name[6:] AS written_name,
        args AS range_args
    FROM (SELECT * FROM stg_spans WHERE starts_with(name, 'gloo:') AND role IN ('annotation', 'operator')) AS spans
    ASOF LEFT JOIN stg_step_markers AS markers
        ON markers.source_id = spans.source_id AND spans.start_ns >= markers.start_ns
),
-- A range names no group, so its group is known only if the header lists just one for its backend.
only_groups AS (
    SELECT
        run, source_id, backend,
        if(count(*) = 1, any_value(group_name), NULL) AS only_name,
        if(min(group_size) = max(group_size), min(group_size), NULL) AS only_size
    FROM stg_process_groups, (VALUES ('gloo'), ('nccl')) AS known(backend)
    WHERE coalesce(contains(backends, backend), true)
    GROUP BY ALL
),
described AS (
    SELECT
        *,
        try_cast(coalesce(range_args -> 'Input Dims', range_args -> 'Input dims') AS BIGINT[][]) AS shapes,
        try_cast(range_args -> 'Input type' AS VARCHAR[]) AS types
    FROM (SELECT * FROM kernels UNION ALL BY NAME SELECT * FROM gloo_ranges)
    LEFT JOIN only_groups USING (run, source_id, backend)
),
calls AS (
    SELECT * EXCLUDE (shapes, types, range_args, only_name, only_size) REPLACE (
        coalesce(in_elements, CASE WHEN list_unique(types) = 1
            THEN try_cast(list_sum([coalesce(list_product(shape), 1) FOR shape IN shapes]) AS BIGINT)
        END) AS in_elements,
        coalesce(dtype, types[1]) AS dtype,
        coalesce(group_name, if(written_name IS NULL, NULL, only_name)) AS group_name,
        coalesce(group_size, if(written_name IS NULL, NULL, only_size)) AS group_size
    )
    FROM described
)
SELECT
    calls.*,
    element_bytes,
    -- A list that was cut holds "...", so it does not cast.
    try_cast(group_members AS INTEGER[]) AS group_ranks,
    CASE regexp_extract(replace(lower(written_name), '_', ''), '^(allreduce|allgather|reducescatter|alltoall)')
        WHEN 'allreduce' THEN if(written_name LIKE '%barrier', 'barrier', 'all_reduce')
        WHEN 'allgather' THEN 'all_gather'
        WHEN 'reducescatter' THEN 'reduce_scatter'
        WHEN 'alltoall' THEN 'all_to_all'
        ELSE regexp_replace(written_name, '^_?(broadcast|reduce|gather|scatter|send|recv|barrier).*', '\1')
    END AS collective
FROM calls
LEFT JOIN stg_dtype_sizes AS sizes
    ON sizes.dtype = regexp_replace(replace(calls.dtype, 'c10::', ''), '^Float8_.*', 'Float8');
