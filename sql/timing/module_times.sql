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
CREATE VIEW module_times AS
WITH traces AS (
    SELECT
        run, source_id, (properties ->> 'capture_level') = 'optrace' AS is_captured,
        (properties ->> 'captured_steps')::BIGINT AS captured_steps
    FROM raw_sources
),
ranges AS MATERIALIZED (
    SELECT
        run, source_id, pid, tid, name[12:] AS module, start_ns, end_ns, dur_ns,
        coalesce(start_ns >= max(end_ns) OVER (PARTITION BY run, source_id, pid, tid
            ORDER BY start_ns, end_ns DESC, event_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), true) AS is_outermost
    FROM stg_spans JOIN traces USING (run, source_id)
    WHERE starts_with(name, 'nn.Module: ') AND category = if(is_captured, 'user_annotation', 'python_function')
),
-- A running total on each thread turns the work launched inside a range into a difference.
launched AS MATERIALIZED (
    SELECT
        run, source_id, launch_pid AS pid, launch_tid AS tid, launch_ns,
        sum(sum(dur_ns)) OVER (PARTITION BY run, source_id, launch_pid, launch_tid ORDER BY launch_ns) AS so_far_ns
    FROM stg_launched_work
    SEMI JOIN ranges USING (run, source_id)
    WHERE launch_id IS NOT NULL
    GROUP BY run, source_id, launch_pid, launch_tid, launch_ns
),
timed AS (
    SELECT
        ranges.*,
        CASE WHEN ranges.source_id IN (SELECT source_id FROM launched)
            THEN coalesce(until.so_far_ns, 0) - coalesce(earlier.so_far_ns, 0)
        END AS launched_ns
    FROM ranges
    ASOF LEFT JOIN launched AS earlier ON earlier.source_id = ranges.source_id AND earlier.pid = ranges.pid
        AND earlier.tid = ranges.tid AND ranges.start_ns > earlier.launch_ns
    ASOF LEFT JOIN launched AS until ON until.source_id = ranges.source_id AND until.pid = ranges.pid
        AND until.tid = ranges.tid AND ranges.end_ns > until.launch_ns
),
by_source AS (
    SELECT
        run, source_id, module, count(*) AS calls, sum(dur_ns) AS host_ns, sum(launched_ns) AS device_ns,
        sum(coalesce(launched_ns, dur_ns)) FILTER (is_outermost) AS outermost_ns
    FROM timed
    GROUP BY ALL
),
steps AS (
    SELECT run, source_id, if(is_captured, captured_steps, coalesce(marked_steps, 1)) AS steps
    FROM traces
    LEFT JOIN (SELECT source_id, count(*) AS marked_steps FROM stg_trace_iterations WHERE NOT is_stub GROUP BY ALL)
        USING (source_id)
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
JOIN steps USING (run, source_id)
GROUP BY run, module
ORDER BY run, share DESC, module;
