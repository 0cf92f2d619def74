-- One row per run, measure and series: the figures that trend follows, and that diff's gate limits.
--
-- run      The run's name.
-- time     As in runs.
-- measure  step_time and mean_step_time, in ns; bandwidth, a collective's median bus bandwidth in GB/s; peak_memory,
--          the most bytes in use on a device; output_sqnr, in dB, of the run as a comparison's target; op_counts, the
--          calls of all ops per step.
-- series   What tells a run's rows of one measure apart: the kind of step, the collective and its size, or cpu.
-- value    The figure.
-- spread   How much its samples vary, as a share of it: 1.48 median absolute deviations. NULL where that is unknown.
-- samples  How many steps, calls or devices it is taken over.
-- op       For peak_memory, the operator at the peak; for output_sqnr, the op at fault.
CREATE VIEW run_measures AS
WITH timed AS (
    SELECT
        run, concat_ws(', ', marker, batch) AS series, median(time_ns) AS median_ns, avg(time_ns) AS mean_ns,
        if(count(*) > 1, 1.4826 * mad(time_ns::DOUBLE) / median_ns, NULL) AS spread, count(*) AS samples
    FROM iterations
    WHERE time_ns > 0
    GROUP BY run, marker, batch
),
figures AS (
    SELECT run, unnest(['step_time', 'mean_step_time']) AS measure, series, unnest([median_ns, mean_ns]) AS value,
        spread,
        samples, NULL::VARCHAR AS op
    FROM timed
    UNION ALL
    SELECT
        run, 'bandwidth', concat(collective, printf(' of %,d bytes', size_bytes), ' among ' || group_size),
        median(busbw_gb_s), if(count(*) > 1, 1.4826 * mad(busbw_gb_s) / median(busbw_gb_s), NULL), count(*), NULL
    FROM collectives
    WHERE busbw_gb_s > 0
    GROUP BY run, collective, size_bytes, group_size
    QUALIFY row_number() OVER (PARTITION BY run ORDER BY size_bytes::DOUBLE * count(*) DESC, collective)
        <= threshold.followed_collectives()
    UNION ALL
    SELECT run, 'peak_memory', if(device LIKE 'cpu%', 'cpu', NULL), max(peak_allocated_bytes), 0, count(*),
        arg_max(op, peak_allocated_bytes)
    FROM memory_peaks
    WHERE peak_allocated_bytes > 0
    GROUP BY 1, 2, 3
    UNION ALL
    SELECT target_run, 'output_sqnr', NULL, min(output_sqnr_db), NULL, count(*), arg_min_null(op, output_sqnr_db)
    FROM comparisons LEFT JOIN first_divergence USING (reference_run, target_run)
    WHERE output_sqnr_db IS NOT NULL
    GROUP BY target_run
    UNION ALL
    SELECT run, 'op_counts', NULL, sum(calls), NULL, count(*), NULL FROM _run_ops GROUP BY run HAVING sum(calls) > 0
)
SELECT run, time, figures.* EXCLUDE (run)
FROM figures JOIN runs USING (run)
ORDER BY time, run, measure, series;
