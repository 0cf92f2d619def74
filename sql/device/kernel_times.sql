-- One row per run and kernel, copy or fill, over all ranks and steps.
--
-- run       The run's name.
-- name      The kernel's full name.
-- family    As in kernels.
-- calls     How often it ran.
-- total_ns  Its summed time.
-- mean_ns   Its mean time.
-- min_ns    Its shortest time.
-- max_ns    Its longest time.
-- share     Its share of the run's summed device time, from 0 to 1.
CREATE VIEW kernel_times AS
SELECT
    run, name, family, count(*) AS calls, sum(dur_ns)::BIGINT AS total_ns,
    avg(dur_ns) AS mean_ns, min(dur_ns) AS min_ns, max(dur_ns) AS max_ns,
    sum(dur_ns) / nullif(sum(sum(dur_ns)) OVER (PARTITION BY run), 0) AS share
FROM stg_launched_work
GROUP BY run, name, family
ORDER BY run, total_ns DESC;
