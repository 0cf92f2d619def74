-- One row a run and kind of marker, over all its ranks. Stubs count only in iterations and mean_host_ns.
--
-- run               The run's name.
-- marker            As in iterations.
-- iterations        Steps, counted once for each rank.
-- stubs             How many of those are stubs.
-- ranks             Distinct ranks.
-- iteration_ns      The headline: the median period of pipelined steps, else the median e2e_ns. A host
--                   that runs ahead of its device makes host_ns too short and e2e_ns too long.
-- basis             Which it is: "median period", or "median end-to-end time", also used where no step has a period.
-- min_ns            The least of the figures behind iteration_ns.
-- p10_ns            Their 10th percentile.
-- p50_ns            Their median.
-- p90_ns            Their 90th percentile.
-- p99_ns            Their 99th percentile.
-- max_ns            The greatest.
-- mean_host_ns      The mean of host_ns over all steps, as in PARAM's report.
-- median_host_ns    The median of host_ns.
-- median_device_ns  The median of device_ns.
-- median_e2e_ns     The median of e2e_ns.
-- median_period_ns  The median of period_ns.
-- mean_ns           The mean of the figures behind iteration_ns. With gradient accumulation only the mean includes the
--                   optimizer's step, which runs too seldom to move the median.
CREATE VIEW iteration_summary AS
WITH steps AS (
    SELECT *, bool_or(is_pipelined AND period_ns IS NOT NULL AND NOT is_stub) OVER (PARTITION BY run, marker) AS by_period
    FROM iterations
),
figures AS (
    SELECT *, CASE WHEN is_stub THEN NULL WHEN by_period THEN period_ns ELSE e2e_ns END AS figure_ns FROM steps
)
SELECT
    run, marker,
    count(*) AS iterations,
    count(*) FILTER (is_stub) AS stubs,
    count(DISTINCT rank) AS ranks,
    median(figure_ns) AS iteration_ns,
    if(by_period, 'median period', 'median end-to-end time') AS basis,
    min(figure_ns) AS min_ns,
    quantile_cont(figure_ns, 0.1) AS p10_ns,
    median(figure_ns) AS p50_ns,
    quantile_cont(figure_ns, 0.9) AS p90_ns,
    quantile_cont(figure_ns, 0.99) AS p99_ns,
    max(figure_ns) AS max_ns,
    avg(host_ns) AS mean_host_ns,
    median(host_ns) FILTER (NOT is_stub) AS median_host_ns,
    median(device_ns) FILTER (NOT is_stub) AS median_device_ns,
    median(e2e_ns) FILTER (NOT is_stub) AS median_e2e_ns,
    median(period_ns) FILTER (NOT is_stub) AS median_period_ns,
    avg(figure_ns) AS mean_ns
FROM figures
GROUP BY run, marker, by_period
ORDER BY run, marker;
