-- A server's step time and throughput by size, for the 400 sizes that took longest.
SELECT run, marker, requests, tokens, steps, step_ns, tokens_per_s, padding_share,
    count(*) OVER (PARTITION BY run) AS total
FROM serving_summary
WHERE {chosen} AND tokens > 0 AND step_ns > 0
QUALIFY row_number() OVER (PARTITION BY run ORDER BY time_share DESC, marker, requests, tokens) <= 400
ORDER BY run, marker, tokens, requests;
