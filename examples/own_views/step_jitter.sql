-- One row per run and kind of step: how much its steps vary in length.
--
-- run     The run's name.
-- marker  As in iterations.
-- jitter  The standard deviation of a step's time, over the mean.
SELECT run, marker, stddev(time_ns) / avg(time_ns) AS jitter
FROM iterations
GROUP BY run, marker
