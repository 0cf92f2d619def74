-- One row per launch that a graph's kernel could be matched with, and its operator. A sequence is a captured graph, or
-- the start of a trace's eager work at one size. tokens is the size for which it ran, where the trace says.
-- SGLang's file names count requests instead, which speculative decoding gives several tokens each.
-- @needs: stg_captured_calls, stg_launches
CREATE VIEW stg_launch_sequences AS
WITH sizes AS MATERIALIZED (
    SELECT source_id, start_ns + dur_ns AS until_ns, try_cast(split_part(name, '_', 2) AS BIGINT) AS tokens,
        split_part(name, '_', 3) AS mode
    FROM stg_host_spans
    JOIN (SELECT name_key, name FROM stg_span_names WHERE role = 'annotation' AND regexp_matches(name, '^capture_\d+_'))
        USING (name_key)
),
captured AS (
    SELECT
        source_id, event_id AS launch_id, calls.parent_id, calls.start_ns AS launch_ns, event_id AS work_id, graph,
        if(activity = 'launch', args ->> 'kernel', activity) AS name, args ->> 'stream' AS stream
    FROM stg_events
    JOIN (FROM stg_captured_calls WHERE activity IN ('launch', 'copy', 'fill')) AS calls USING (source_id, event_id)
    -- A runtime's launch may contain the driver's.
    WHERE activity <> 'launch' OR (args ->> 'kernel') IS NOT NULL
    QUALIFY (lag(event_id) OVER (PARTITION BY source_id ORDER BY calls.start_ns,
        event_id) = calls.parent_id) IS NOT TRUE
),
eager AS (
    SELECT source_id, launch_id, parent_id, launch_ns, event_id AS work_id, 0 AS graph, name, stream
    FROM (FROM stg_device_work WHERE activity = 'launch' AND kind NOT IN ('copy', 'fill'))
    JOIN (SELECT name_key, name FROM stg_kernel_names) USING (name_key)
    QUALIFY row_number() OVER (PARTITION BY source_id ORDER BY launch_ns, start_ns) <= threshold.eager_launches()
)
SELECT
    run, launches.source_id, rank, graph, launch_ns, work_id, name, stream, mode,
    coalesce(sizes.tokens, try_cast(regexp_extract(parse_filename(path), '^bs_(\d+)', 1) AS BIGINT)) AS captured_tokens,
    sizes.tokens IS NULL AND captured_tokens IS NOT NULL AS counts_requests,
    coalesce(captured_tokens, if(launch_ns < steps.until_ns, steps.tokens, NULL)) AS tokens,
    coalesce(operator_id, launches.launch_id) AS call, operator, signature, inputs, module
FROM (FROM captured UNION ALL FROM eager) AS launches
JOIN (SELECT source_id, run, rank, path FROM stg_traces) USING (source_id)
-- A warm-up comes before the capture of its size.
ASOF LEFT JOIN sizes ON sizes.source_id = launches.source_id AND launch_ns <= sizes.until_ns
ASOF LEFT JOIN stg_step_markers AS steps ON steps.source_id = launches.source_id AND launch_ns >= steps.start_ns
LEFT JOIN stg_enclosing_operators AS operators ON operators.source_id = launches.source_id
    AND operators.parent_id = launches.parent_id
LEFT JOIN (SELECT source_id AS own_id, launch_id, module FROM stg_launch_ranges) AS ranges
    ON own_id = launches.source_id AND ranges.launch_id = launches.launch_id;
