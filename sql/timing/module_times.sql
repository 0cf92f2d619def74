-- One row per run and module whose forward pass was recorded with_stack, or by tracemill.capture at level optrace.
-- A module's time includes that of the modules inside it. The backward pass belongs to no module.
--
-- run        The run's name.
-- module     From tracemill.capture, the module's path, or <root> for the model itself. From with_stack, its class
--            and number, such as Linear_3.
-- calls      How often it ran, over all ranks and steps.
-- steps      How many steps were profiled in the traces that contain it, counted once per rank. A trace without steps
--            counts as one step.
-- host_ns    Its mean host time per step.
-- device_ns  The same for the device work that it launched; NULL if its traces have no device work.
-- time_ns    device_ns, or host_ns if that is NULL.
-- share      Its share of the time of the outermost modules, from 0 to 1.
-- @stored: run
-- @needs: _module_ranges
CREATE VIEW module_times AS
WITH ranges AS MATERIALIZED (
    SELECT
        *,
        coalesce(start_ns >= max(end_ns) OVER (PARTITION BY thread_id, tid
            ORDER BY start_ns, end_ns DESC, event_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), true)
                AS is_outermost
    FROM _module_ranges ANTI JOIN (FROM timelines WHERE is_start_up) USING (source_id)
),
-- A running total on each thread turns the work launched inside a range into a difference.
launched AS MATERIALIZED (
    SELECT source_id, thread_id, launch_ns, sum(sum(dur_ns)) OVER (PARTITION BY thread_id ORDER BY launch_ns)
        AS so_far_ns
    FROM device_work
    SEMI JOIN ranges USING (source_id)
    WHERE launch_id IS NOT NULL
    GROUP BY source_id, thread_id, launch_ns
),
timed AS (
    SELECT
        ranges.*,
        CASE WHEN ranges.source_id IN (SELECT source_id FROM launched)
            THEN coalesce(until.so_far_ns, 0) - coalesce(earlier.so_far_ns, 0)
        END AS launched_ns
    FROM ranges
    ASOF LEFT JOIN launched AS earlier ON earlier.thread_id = ranges.thread_id AND ranges.start_ns > earlier.launch_ns
    ASOF LEFT JOIN launched AS until ON until.thread_id = ranges.thread_id AND ranges.end_ns > until.launch_ns
),
by_source AS (
    SELECT
        run, source_id, module, count(*) AS calls, sum(dur_ns) AS host_ns, sum(launched_ns) AS device_ns,
        sum(coalesce(launched_ns, dur_ns)) FILTER (is_outermost) AS outermost_ns
    FROM timed
    GROUP BY ALL
),
counts AS (
    SELECT source_id, coalesce(module_steps, marked_steps, 1) AS steps
    FROM _traces
    LEFT JOIN (SELECT source_id, count(*) AS marked_steps FROM steps WHERE NOT is_stub GROUP BY ALL) USING (source_id)
)
SELECT
    run, module,
    sum(calls)::BIGINT AS calls,
    sum(steps)::BIGINT AS steps,
    sum(host_ns) / sum(steps) AS host_ns,
    sum(device_ns) / sum(steps) AS device_ns,
    sum(coalesce(device_ns, host_ns)) / sum(steps) AS time_ns,
    sum(coalesce(device_ns, host_ns)) / nullif(sum(sum(outermost_ns)) OVER (PARTITION BY run), 0) AS share
FROM by_source
JOIN counts USING (source_id)
GROUP BY run, module
ORDER BY run, share DESC, module;
