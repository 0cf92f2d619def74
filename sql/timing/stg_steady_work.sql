-- One row per piece of device work in a trace's steady state, cut to the stretch that it lies in. A stretch runs from a
-- step's start to a later step's finish, and a trace without steps is one stretch. Findings describe this work alone,
-- in the traces of stg_steady_sources.
-- Stored per source.
-- Only with device work.
CREATE VIEW stg_steady_work AS
WITH steps AS (
    SELECT run, source_id, start_ns, start_ns + e2e_ns AS finish_ns, is_training FROM stg_trace_iterations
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
    SELECT run, source_id, min(start_ns) AS since_ns, max(finish_ns) AS until_ns
    FROM (
        SELECT *, count(*) FILTER (is_break) OVER (PARTITION BY run, source_id ORDER BY start_ns) AS place
        FROM pauses LEFT JOIN breaks USING (source_id, start_ns)
    )
    GROUP BY run, source_id, place
    UNION ALL
    -- Without steps, what comes before the first replay of a graph that the trace saw captured is start-up.
    SELECT run, source_id, min(launch_ns) FILTER (contains(launch, 'GraphLaunch')) AS since_ns, max(end_ns)
    FROM stg_launched_work ANTI JOIN steps USING (source_id)
    WHERE source_id IN (SELECT source_id FROM raw_sources WHERE (properties ->> 'captures_graphs') = 'true')
    GROUP BY run, source_id
    HAVING since_ns IS NOT NULL
)
SELECT
    spans.run, spans.source_id, rank, event_id, device, name, kind, dur_ns, launch_ns, launch_pid, launch_tid,
    issued_ns, is_queued_before, since_ns,
    greatest(start_ns, since_ns) AS start_ns, least(end_ns, until_ns) AS end_ns
FROM stg_launched_work AS spans
ASOF LEFT JOIN stretches ON stretches.source_id = spans.source_id AND end_ns >= since_ns
WHERE start_ns < until_ns OR spans.source_id NOT IN (SELECT source_id FROM stretches);
