-- One row per marked step of a Chrome trace, with the columns of iterations.
-- Stored per source.
CREATE VIEW stg_trace_iterations AS
WITH markers AS MATERIALIZED (
    SELECT run, source_id, rank, event_id, start_ns, end_ns, marker, is_training, is_serving, step FROM stg_step_markers
),
swept AS (
    SELECT
        run, source_id, marker_id, start_ns, end_ns,
        max(end_ns) OVER (PARTITION BY run, source_id, marker_id ORDER BY start_ns, event_id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered_until_ns
    FROM stg_launched_work
    WHERE marker_id IS NOT NULL
),
device AS (
    SELECT
        run, source_id, marker_id AS event_id, max(end_ns) AS device_end_ns,
        sum(greatest(end_ns - greatest(start_ns, covered_until_ns), 0))::BIGINT AS device_ns
    FROM swept
    GROUP BY ALL
),
ends AS (
    SELECT
        run, source_id, arg_max(event_id, start_ns) AS event_id, max(start_ns) AS last_start_ns,
        arg_max(end_ns - start_ns, start_ns) AS last_ns, count(*) - 1 AS earlier_steps,
        list_median(list(end_ns - start_ns ORDER BY start_ns)[:-2]) AS usual_ns
    FROM markers
    WHERE marker = 'ProfilerStep'
    GROUP BY ALL
    HAVING count(*) > 1
),
last_steps AS (SELECT * FROM ends ANTI JOIN device USING (run, source_id, event_id)),
operators AS (
    SELECT
        run, source_id,
        count(*) FILTER (start_ns >= last_start_ns) AS last_count,
        count(*) FILTER (start_ns < last_start_ns) / any_value(earlier_steps) AS usual_count
    FROM stg_spans JOIN last_steps USING (run, source_id)
    WHERE role = 'operator' AND NOT starts_with(name, 'ProfilerStep#')
    GROUP BY ALL
),
-- A stub launches nothing, and has next to no operators.
-- It is usually short, but not if the profiler waits in it for the device.
stubs AS (
    SELECT run, source_id, event_id, true AS looks_empty
    FROM last_steps LEFT JOIN operators USING (run, source_id)
    WHERE coalesce(last_count <= usual_count / 20, true) AND (last_ns < usual_ns / 10 OR usual_count >= 10)
),
steps AS (
    SELECT
        *,
        greatest(end_ns, device_end_ns) AS finish_ns,
        -- A step that launches nothing can end while the device is still on an earlier one.
        max(greatest(end_ns, device_end_ns)) OVER (PARTITION BY run, source_id, if(is_serving, NULL, marker)
            ORDER BY start_ns, event_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earlier_finish_ns
    FROM markers
    LEFT JOIN device USING (run, source_id, event_id)
    LEFT JOIN stubs USING (run, source_id, event_id)
)
SELECT
    run, source_id, rank, marker, is_training, step, start_ns,
    end_ns - start_ns AS host_ns,
    device_ns,
    finish_ns - start_ns AS e2e_ns,
    -- ProfilerStep numbers are consecutive, so a jump means a gap in the recording.
    CASE WHEN (marker <> 'ProfilerStep' OR step::HUGEINT - lag(step) OVER in_order = 1) AND finish_ns >= earlier_finish_ns
        -- A server's time between steps may be a wait for requests.
        THEN finish_ns - if(is_serving, greatest(earlier_finish_ns, start_ns), earlier_finish_ns)
    END AS period_ns,
    is_serving AND start_ns < earlier_finish_ns AS runs_ahead,
    coalesce(looks_empty, false) AS is_stub,
    marker = 'model_run' AND step = 0 AS is_cold
FROM steps
WINDOW in_order AS (PARTITION BY run, source_id, marker ORDER BY start_ns, event_id);
