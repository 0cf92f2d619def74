-- One row per source whose spans are a job's host and device work, whatever its format, with what its reader noted.
CREATE VIEW stg_traces AS
SELECT
    run, source_id, rank, path,
    properties ->> 'host' AS host,
    (properties ->> 'base_time_ns')::BIGINT AS base_ns,
    -- Set where one device's work lies under several processes, and flows stand for its launches, as on Ascend.
    properties ->> 'device' AS only_device,
    properties ->> 'step_marker' AS user_marker,
    coalesce(properties ->> 'step_pattern', '^' || regexp_escape(user_marker) || '(#.*)?$') AS user_pattern,
    coalesce((properties ->> 'omits_syncs')::BOOLEAN, false) AS omits_syncs,
    coalesce((properties ->> 'captures_graphs')::BOOLEAN, false) AS captures_graphs,
    regexp_matches(path, '(graph_capture[^/]*|capture_traces/[^/]*)$')
        OR (captures_graphs AND regexp_matches(path, '(^|/)bs_\d+_rank\d+[^/]*$')) AS is_named_capture,
    if((properties ->> 'capture_level') = 'optrace', (properties ->> 'captured_steps')::BIGINT, NULL) AS module_steps
FROM raw_sources
-- The spans of a Cloud AI 100 trace are tiles of ops, and have a staging of their own.
WHERE base_ns IS NOT NULL AND status IN ('ok', 'partial') AND format <> 'qaic_trace';
