-- One row per step of vLLM, SGLang or TensorRT-LLM on each rank. A figure that the step's range does not give is NULL.
--
-- run             The run's name.
-- source_id       Joins to sources.
-- rank            The source's rank.
-- marker          prefill, decode, mixed, idle, speculative decoding's draft and verify, or other.
-- step            Its position among the trace's steps, from 0.
-- start_ns        When it began.
-- requests        How many requests it served: its batch size.
-- prefill_tokens  How many tokens of prompts it processed.
-- decode_tokens   How many tokens it decoded.
-- context_tokens  The summed lengths of its requests so far.
-- graph_tokens    The size of the captured graph that it replayed. It needs a capture trace that names its sizes.
-- padding_share   The share of that size that it did not use, from 0 to 1.
-- host_ns         As in iterations.
-- device_ns       As in iterations.
-- time_ns         As in iterations. A step without a period leaves out its wait for work that is not in the file, which
--                 was queued before the recording.
-- batch           As in iterations.
CREATE VIEW serving_steps AS
WITH graphs AS (SELECT source_id, step_id, max(graph_tokens) AS graph_tokens FROM _operator_sums GROUP BY ALL),
waits AS (SELECT source_id, step_id, sum(dur_ns) AS waited_ns FROM _path_segments WHERE kind = 'unknown' GROUP BY ALL)
SELECT
    run, source_id, rank, marker, step, start_ns, requests, prefill_tokens, decode_tokens, context_tokens, graph_tokens,
    1 - (prefill_tokens + decode_tokens) / nullif(graph_tokens, 0) AS padding_share, host_ns, device_ns,
    (time_ns - if(period_ns IS NULL, coalesce(waited_ns, 0), 0))::BIGINT AS time_ns, batch
FROM (FROM steps WHERE is_serving)
JOIN (SELECT source_id, marker, step, time_ns FROM iterations) USING (source_id, marker, step)
LEFT JOIN graphs USING (source_id, step_id)
LEFT JOIN waits USING (source_id, step_id)
ORDER BY run, rank, source_id, step;
