-- One row per marked step of a trace. iterations adds the inferences of other profiles, and chooses each step's time.
--
-- run          The run's name.
-- source_id    Joins to sources.
-- rank         The source's rank.
-- step_id      The event_id of its marker.
-- thread_id    The marker's thread, as in spans.
-- marker       As in iterations.
-- is_training  As in iterations.
-- is_serving   Whether a serving engine marked it.
-- step         As in iterations.
-- start_ns     When the marker began.
-- host_ns      As in iterations.
-- device_ns    As in iterations.
-- e2e_ns       As in iterations.
-- period_ns    As in iterations.
-- runs_ahead   Whether a server began it before the previous step had finished.
-- is_stub      As in iterations.
-- is_cold      As in iterations.
-- last_id      The event_id of the device work of its own that ended last.
-- last_ns      When that ended.
-- batch        As in iterations.
-- requests     As in serving_steps.
-- prefill_tokens  As in serving_steps.
-- decode_tokens   As in serving_steps.
-- context_tokens  As in serving_steps.
-- @stored: source
-- @needs: stg_step_markers
CREATE VIEW steps AS
WITH device AS (
    SELECT
        source_id, step_id AS event_id, max(end_ns) AS last_ns, arg_max(swept.event_id, end_ns) AS last_id,
        sum(greatest(end_ns - greatest(start_ns, covered_until_ns), 0))::BIGINT AS device_ns
    FROM (
        SELECT *, max(end_ns) OVER (PARTITION BY source_id, step_id ORDER BY start_ns
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered_until_ns
        FROM _work_steps
    ) AS swept
    GROUP BY source_id, step_id
),
last_steps AS (
    SELECT * FROM (
        SELECT
            source_id, arg_max(event_id, start_ns) AS event_id, max(start_ns) AS last_start_ns,
            arg_max(end_ns - start_ns, start_ns) AS own_ns, count(*) - 1 AS earlier_steps,
            list_median(list(end_ns - start_ns ORDER BY start_ns)[:-2]) AS usual_ns
        FROM stg_step_markers
        WHERE is_scheduled
        GROUP BY ALL
        HAVING count(*) > 1
    )
    ANTI JOIN device USING (source_id, event_id)
),
operators AS (
    SELECT
        source_id, count(*) FILTER (start_ns >= last_start_ns) AS last_count,
        count(*) FILTER (start_ns < last_start_ns) / any_value(earlier_steps) AS usual_count
    FROM spans JOIN last_steps USING (source_id)
    WHERE role = 'operator'
    GROUP BY ALL
),
-- A stub launches nothing, and has next to no operators.
-- It is usually short, but not if the profiler waits in it for the device.
stubs AS (
    SELECT source_id, event_id, true AS looks_empty
    FROM last_steps LEFT JOIN operators USING (source_id)
    WHERE coalesce(last_count <= usual_count * threshold.stub_operator_share(), true)
        AND (own_ns < usual_ns * threshold.stub_time_share() OR usual_count >= threshold.stub_least_operators())
),
timed AS (
    SELECT
        *,
        greatest(end_ns, last_ns) AS finish_ns,
        -- A step that launches nothing can end while the device is still on an earlier one.
        max(greatest(end_ns, last_ns)) OVER (PARTITION BY source_id, series
            ORDER BY start_ns, event_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earlier_finish_ns,
        step::HUGEINT - lag(step) OVER (PARTITION BY source_id, marker ORDER BY start_ns, event_id) = 1 AS is_next
    FROM stg_step_markers
    LEFT JOIN device USING (source_id, event_id)
    LEFT JOIN stubs USING (source_id, event_id)
)
SELECT
    run, source_id, rank, event_id AS step_id, caller_key AS thread_id, marker, is_training, is_serving, step, start_ns,
    end_ns - start_ns AS host_ns,
    device_ns,
    finish_ns - start_ns AS e2e_ns,
    -- A jump in scheduled numbers is a gap in the recording. A server's time between steps may be a wait for requests.
    CASE WHEN (NOT is_scheduled OR is_next) AND finish_ns >= earlier_finish_ns
        THEN finish_ns - if(is_serving, greatest(earlier_finish_ns, start_ns), earlier_finish_ns)
    END AS period_ns,
    is_serving AND start_ns < earlier_finish_ns AS runs_ahead,
    coalesce(looks_empty, false) AS is_stub,
    is_cold, last_id, last_ns, batch, requests, prefill_tokens, decode_tokens, context_tokens
FROM timed
JOIN stg_traces USING (source_id)
JOIN stg_threads USING (source_id, thread_key);
