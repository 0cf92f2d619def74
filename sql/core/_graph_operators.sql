-- One row per kernel of each distinct graph whose operator is known. repeat counts the kernels of one name.
-- @function: tracemill.lake.captures.align
-- @columns: source_id VARCHAR, graph_id UBIGINT, name_key UBIGINT, repeat BIGINT, call BIGINT, operator VARCHAR,
--     signature UBIGINT, module VARCHAR, is_inferred BOOLEAN, graph_tokens BIGINT
-- @needs: stg_templates
CREATE VIEW _graph_operators AS
SELECT
    run, rank, source_id, graph_id, tokens, requests, width, is_speculative, piece, pieces,
    list({name_key: name_key, name: name, family: family, stream: stream, start_ns: start_ns, end_ns: end_ns}
        ORDER BY start_ns, event_id) AS kernels
FROM stg_device_work
JOIN (SELECT * EXCLUDE (launch_id), min(launch_id) AS launch_id FROM _replays GROUP BY ALL) USING (source_id, launch_id)
JOIN (SELECT name_key, name FROM stg_kernel_names) USING (name_key)
GROUP BY ALL;

SELECT
    run, rank, graph > 0 AS is_captured, tokens, mode, counts_requests,
    row_number() OVER (of_size ORDER BY graph) AS piece, count(*) OVER of_size AS pieces,
    list({name: name, stream: stream, call: call, operator: operator, signature: signature, module: module}
        ORDER BY launch_ns, work_id) AS launches
FROM stg_templates
GROUP BY run, source_id, rank, graph, tokens, mode, counts_requests
WINDOW of_size AS (PARTITION BY source_id, graph > 0, tokens, mode)
ORDER BY source_id, graph, tokens, mode;
