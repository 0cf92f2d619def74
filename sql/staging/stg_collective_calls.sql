-- One row a communication kernel or gloo range, with its arguments in one spelling.
CREATE VIEW stg_collective_calls AS
WITH kernels AS (
    SELECT
        run, source_id, rank, event_id, step, start_ns, dur_ns,
        regexp_replace(name, '\(.*', '') AS kernel,
        args ->> 'Collective name' AS written_name,
        try_cast(args ->> 'In msg nelems' AS BIGINT) AS in_elements,
        try_cast(args ->> 'Out msg nelems' AS BIGINT) AS out_elements,
        args ->> 'dtype' AS dtype,
        try_cast(args ->> 'Group size' AS INTEGER) AS group_size,
        args ->> 'Process Group Name' AS group_name,
        -- A list that was cut holds "...", so it does not cast.
        try_cast(args ->> 'Process Group Ranks' AS INTEGER[]) AS group_ranks,
        args ->> 'In split size' AS in_splits,
        args ->> 'Out split size' AS out_splits
    FROM stg_launched_work
    WHERE kind = 'communication'
),
-- A gloo range names no group, so its group is known only if gloo serves just one.
gloo_groups AS (
    SELECT
        run, source_id,
        if(count(*) = 1, any_value(group_name), NULL) AS group_name,
        if(min(group_size) = max(group_size), min(group_size), NULL) AS group_size
    FROM stg_process_groups
    WHERE coalesce(contains(backends, 'gloo'), true)
    GROUP BY ALL
),
gloo_ranges AS (
    SELECT
        spans.run, spans.source_id, spans.rank, spans.event_id, spans.start_ns, spans.dur_ns,
        CASE WHEN spans.start_ns < markers.end_ns THEN markers.step END AS step,
        name AS kernel,
        name[6:] AS written_name,
        try_cast(coalesce(args -> 'Input Dims', args -> 'Input dims') AS BIGINT[][]) AS shapes,
        args ->> '$."Input type"[0]' AS dtype
    FROM (SELECT * FROM stg_spans WHERE starts_with(name, 'gloo:') AND role IN ('annotation', 'operator')) AS spans
    ASOF LEFT JOIN stg_step_markers AS markers
        ON markers.source_id = spans.source_id AND spans.start_ns >= markers.start_ns
),
calls AS (
    SELECT * FROM kernels
    UNION ALL BY NAME
    SELECT
        * EXCLUDE (shapes),
        try_cast(list_sum([coalesce(list_product(shape), 1) FOR shape IN shapes]) AS BIGINT) AS in_elements
    FROM gloo_ranges LEFT JOIN gloo_groups USING (run, source_id)
)
SELECT
    calls.*,
    element_bytes,
    CASE regexp_extract(replace(lower(written_name), '_', ''), '^(allreduce|allgather|reducescatter|alltoall)')
        WHEN 'allreduce' THEN 'all_reduce'
        WHEN 'allgather' THEN 'all_gather'
        WHEN 'reducescatter' THEN 'reduce_scatter'
        WHEN 'alltoall' THEN 'all_to_all'
        ELSE regexp_replace(written_name, '^_?(broadcast|reduce|gather|scatter|send|recv|barrier).*', '\1')
    END AS collective
FROM calls
LEFT JOIN stg_dtype_sizes AS sizes
    ON sizes.dtype = regexp_replace(replace(calls.dtype, 'c10::', ''), '^Float8_.*', 'Float8');
