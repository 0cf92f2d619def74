-- One row per run, kind of step and batch size of a server. Rates are those of one rank, since the ranks of a
-- tensor-parallel engine all work on the same tokens.
--
-- run             The run's name.
-- marker          As in serving_steps.
-- requests        The batch size.
-- tokens          The tokens of each step, prefill and decode together.
-- steps           How many such steps there are, counted once per rank.
-- step_ns         Their median time. In decoding, a request waits this long for each token.
-- token_ns        Their summed time over their summed tokens.
-- tokens_per_s    The same as a rate.
-- context_tokens  The median length of a request so far.
-- padding_share   The mean share of a replayed graph that was padding, from 0 to 1.
-- time_share      Their share of the time of all the run's steps, from 0 to 1.
CREATE VIEW serving_summary AS
SELECT
    run, marker, requests, prefill_tokens + decode_tokens AS tokens, count(*) AS steps, median(time_ns) AS step_ns,
    avg(time_ns) / nullif(tokens, 0) AS token_ns, 1e9 / nullif(token_ns, 0) AS tokens_per_s,
    median(context_tokens / nullif(requests, 0)) AS context_tokens, avg(padding_share) AS padding_share,
    sum(time_ns) / nullif(sum(sum(time_ns)) OVER (PARTITION BY run), 0) AS time_share
FROM serving_steps
GROUP BY run, marker, requests, tokens
ORDER BY run, marker, requests, tokens;
