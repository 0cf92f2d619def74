-- One row per run and kernel family.
--
-- run       The run's name.
-- family    As in kernels.
-- calls     How many ran.
-- total_ns  Their summed time.
-- share     Their share of the run's summed device time, from 0 to 1.
CREATE VIEW family_times AS
SELECT run, family, sum(calls)::BIGINT AS calls, sum(total_ns)::BIGINT AS total_ns, sum(share) AS share
FROM kernel_times
GROUP BY run, family
ORDER BY run, total_ns DESC;
