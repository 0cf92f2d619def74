-- One row per launch of a graph. Those with one graph_id ran the same kernels at the same size and place in their step.
-- tokens and requests are padded to the smallest captured size that holds them. requests is NULL unless a capture could
-- be chosen by it. width is the number of tokens that each request decodes.
-- @needs: stg_graph_launches
CREATE VIEW _replays AS
WITH launches AS (
    SELECT
        run, rank, source_id, launch_id, content, coalesce(tokens, requests) AS wanted_tokens,
        coalesce(decode_tokens > requests, false) AS is_speculative,
        if(is_speculative OR counts_requests, requests, NULL) AS wanted_requests,
        if(tokens = decode_tokens AND wanted_requests > 0, tokens // requests, NULL) AS width,
        if(step_id IS NULL, NULL, row_number() OVER (in_step ORDER BY launch_ns)) AS piece,
        if(step_id IS NULL, NULL, count(*) OVER in_step) AS pieces
    FROM stg_graph_launches
    JOIN stg_traces USING (source_id)
    LEFT JOIN (SELECT DISTINCT run, counts_requests FROM stg_templates WHERE counts_requests) USING (run)
    LEFT JOIN (SELECT source_id, event_id, step_id FROM _work_steps
        SEMI JOIN stg_graph_launches USING (source_id, event_id))
        USING (source_id, event_id)
    LEFT JOIN (SELECT source_id, event_id AS step_id, tokens, requests, decode_tokens FROM stg_step_markers)
        USING (source_id, step_id)
    WINDOW in_step AS (PARTITION BY source_id, step_id)
),
sizes AS (SELECT DISTINCT run, captured_tokens AS tokens FROM stg_templates WHERE captured_tokens IS NOT NULL)
SELECT
    launches.run, rank, source_id, launch_id, coalesce(sizes.tokens, wanted_tokens) AS tokens,
    coalesce(batches.tokens, wanted_requests) AS requests, width, is_speculative, piece, pieces,
    hash([content, hash(coalesce(sizes.tokens, wanted_tokens)), hash(coalesce(batches.tokens, wanted_requests)),
        hash(width), hash(is_speculative), hash(piece), hash(pieces)]) AS graph_id
FROM launches
ASOF LEFT JOIN sizes ON sizes.run = launches.run AND wanted_tokens <= sizes.tokens
ASOF LEFT JOIN sizes AS batches ON batches.run = launches.run AND wanted_requests <= batches.tokens;
