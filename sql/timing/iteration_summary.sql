-- One row per run, kind of step marker and a server's batch, over all ranks. Stubs are left out of every time except
-- mean_host_ns, and so are cold inferences if there are warm ones.
--
-- run               The run's name.
-- marker            As in iterations.
-- iterations        Steps, counted once per rank.
-- stubs             How many of those are stubs.
-- ranks             Distinct ranks.
-- iteration_ns      The headline step time: the median of iterations.time_ns.
-- basis             What iteration_ns measures: "median period" or "median end-to-end time". The latter is also used if
--                   no step has a period.
-- min_ns            The minimum of iterations.time_ns.
-- p10_ns            Its 10th percentile.
-- p50_ns            Its median.
-- p90_ns            Its 90th percentile.
-- p99_ns            Its 99th percentile.
-- max_ns            Its maximum.
-- mean_host_ns      The mean of host_ns over all steps, as in PARAM's report.
-- median_host_ns    The median of host_ns.
-- median_device_ns  The median of device_ns.
-- median_e2e_ns     The median of e2e_ns.
-- median_period_ns  The median of period_ns.
-- mean_ns           The mean of iterations.time_ns. With gradient accumulation, only the mean includes the optimizer's
--                   step, which runs too seldom to move the median.
-- typical_steps     The number of steps without stubs, and without cold inferences if there are warm ones.
-- batch             As in iterations.
CREATE VIEW iteration_summary AS
WITH listed AS (
    SELECT *, NOT is_stub AND (NOT is_cold OR bool_and(is_cold) OVER (PARTITION BY run, marker)) AS is_typical
    FROM iterations
)
SELECT
    run, marker,
    count(*) AS iterations,
    count(*) FILTER (is_stub) AS stubs,
    count(DISTINCT rank) AS ranks,
    median(time_ns) AS iteration_ns,
    'median ' || any_value(basis) AS basis,
    min(time_ns) AS min_ns,
    quantile_cont(time_ns, 0.1) AS p10_ns,
    median(time_ns) AS p50_ns,
    quantile_cont(time_ns, 0.9) AS p90_ns,
    quantile_cont(time_ns, 0.99) AS p99_ns,
    max(time_ns) AS max_ns,
    avg(host_ns) AS mean_host_ns,
    median(host_ns) FILTER (is_typical) AS median_host_ns,
    median(device_ns) FILTER (is_typical) AS median_device_ns,
    median(e2e_ns) FILTER (is_typical) AS median_e2e_ns,
    median(period_ns) FILTER (is_typical) AS median_period_ns,
    avg(time_ns) AS mean_ns,
    count(*) FILTER (is_typical) AS typical_steps,
    batch
FROM listed
GROUP BY run, marker, batch
ORDER BY run, marker, iterations DESC, batch;
