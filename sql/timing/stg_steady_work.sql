-- One row per piece of device work in a job's steady state, cut to the stretch that it lies in. A stretch runs from a
-- step's start to a later step's finish, and a trace without steps is one stretch. Findings describe this work alone.
CREATE VIEW stg_steady_work AS
WITH spans AS MATERIALIZED (
    SELECT
        run, source_id, rank, event_id, is_marker, is_training, is_serving, marker_id, device, name, kind, start_ns, end_ns,
        dur_ns, launch, launch_ns, launch_pid, launch_tid, issued_ns, is_queued_before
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
-- Unless one range or operator fills most of it, as a DataLoader's does.
breaks AS (
    SELECT source_id, start_ns, true AS is_break
    FROM pauses
    WHERE NOT is_training AND pause_ns > longest_pause_ns AND NOT EXISTS (
        SELECT 1 FROM stg_spans AS busy
        WHERE busy.source_id = pauses.source_id AND role IN ('annotation', 'operator') AND dur_ns > pause_ns / 2
            AND busy.end_ns BETWEEN pauses.start_ns - pause_ns / 2 AND pauses.start_ns
            AND NOT regexp_matches(name, 'recv|wait|poll|idle|sleep', 'i')
    )
),
stretches AS MATERIALIZED (
    SELECT run, source_id, min(start_ns) AS since_ns, max(finish_ns) AS until_ns, bool_or(is_serving) AS is_serving
    FROM (
        SELECT *, count(*) FILTER (is_break) OVER (PARTITION BY run, source_id ORDER BY start_ns) AS place
        FROM pauses LEFT JOIN breaks USING (source_id, start_ns)
    )
    GROUP BY run, source_id, place
    UNION ALL
    -- Without steps, what comes before the first replay of a graph that the trace saw captured is start-up.
    SELECT run, source_id, min(launch_ns) FILTER (contains(launch, 'GraphLaunch')) AS since_ns, max(end_ns), false
    FROM spans ANTI JOIN steps USING (source_id)
    WHERE source_id IN (SELECT source_id FROM raw_sources WHERE (properties ->> 'captures_graphs') = 'true')
    GROUP BY run, source_id
    HAVING since_ns IS NOT NULL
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
