-- One row per piece of device work in a job's steady state, cut to the stretch that it lies in. A stretch runs from a
-- step's start to a later step's finish, and a trace without steps is one stretch. Findings describe this work alone.
CREATE VIEW stg_steady_work AS
WITH spans AS MATERIALIZED (
    SELECT
        run, source_id, rank, event_id, is_marker, is_training, is_serving, marker_id, device, name, kind, start_ns, end_ns,
        dur_ns, launch_ns, launch_pid, launch_tid, issued_ns, is_queued_before
    FROM stg_steps_and_work
    ANTI JOIN stg_startup_sources USING (run, source_id)
),
steps AS (
    SELECT
        run, source_id, min(start_ns) FILTER (is_marker) AS start_ns, max(end_ns) AS finish_ns,
        bool_or(is_training) AS is_training, bool_or(is_serving) AS is_serving
    FROM spans
    WHERE is_marker OR marker_id IS NOT NULL
    GROUP BY run, source_id, coalesce(marker_id, event_id)
),
pauses AS (
    SELECT
        *,
        start_ns - max(finish_ns) OVER (PARTITION BY run, source_id ORDER BY start_ns
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS pause_ns,
        -- No scheduler takes three times as long as a step, so such a pause is a wait for requests.
        3 * median(finish_ns - start_ns) OVER (PARTITION BY run, source_id) AS longest_pause_ns
    FROM steps
),
stretches AS MATERIALIZED (
    SELECT run, source_id, min(start_ns) AS since_ns, max(finish_ns) AS until_ns, bool_or(is_serving) AS is_serving
    FROM (
        SELECT *, count(*) FILTER (NOT is_training AND pause_ns > longest_pause_ns)
            OVER (PARTITION BY run, source_id ORDER BY start_ns) AS place
        FROM pauses
    )
    GROUP BY run, source_id, place
)
SELECT
    spans.run, spans.source_id, rank, event_id, device, name, kind, dur_ns, launch_ns, launch_pid, launch_tid,
    issued_ns, is_queued_before, since_ns,
    greatest(start_ns, since_ns) AS start_ns, least(end_ns, until_ns) AS end_ns
FROM spans
ASOF LEFT JOIN stretches ON stretches.source_id = spans.source_id AND end_ns >= since_ns
WHERE NOT is_marker AND (start_ns < until_ns OR (
    spans.source_id NOT IN (SELECT source_id FROM stretches)
    -- Where a server marks its steps, a trace without any is of something else.
    AND spans.run NOT IN (SELECT run FROM stretches WHERE is_serving)
));
