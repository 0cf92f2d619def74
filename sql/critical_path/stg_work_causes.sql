-- One row per piece of device work, with what it waited for: the previous work on its stream, its launch, or work on
-- another stream. Work that waited only for its own stream joins the chain of the last piece that waited for something
-- else.
CREATE VIEW stg_work_causes AS
WITH work AS MATERIALIZED (
    SELECT
        source_id, device, stream, event_id, start_ns, end_ns, if(issued_ns > start_ns, start_ns, issued_ns) AS launched_ns,
        lag(end_ns) OVER (PARTITION BY source_id, device, stream ORDER BY start_ns, event_id) AS free_ns,
        -- A graph's launch, or a copy's, is still running when its work starts.
        if(launch_ns + launch_dur_ns <= start_ns, launch_ns + launch_dur_ns, launched_ns) AS queued_ns
    FROM stg_launched_work
),
inferred AS (
    SELECT late.source_id, late.event_id, other.event_id AS inferred_id
    -- A launch alone can take 10 us to reach an idle device.
    FROM (SELECT * FROM work WHERE coalesce(start_ns - greatest(free_ns, queued_ns) > 10_000, true)) AS late
    ASOF JOIN (SELECT source_id, device, event_id, end_ns FROM work WHERE end_ns > start_ns) AS other
        ON other.source_id = late.source_id AND other.device = late.device AND late.start_ns >= other.end_ns
    WHERE other.end_ns > coalesce(greatest(free_ns, queued_ns), other.end_ns - 1)
),
causes AS (
    SELECT
        work.*,
        if(awaited.start_ns < awaited.end_ns AND awaited.end_ns <= work.start_ns
            AND awaited.end_ns > coalesce(greatest(free_ns, queued_ns), awaited.end_ns - 1), awaited.event_id, NULL)
            AS recorded_id,
        coalesce(recorded_id, inferred_id) AS awaited_id,
        awaited_id IS NULL AND free_ns >= coalesce(queued_ns, free_ns) AS follows_stream
    FROM work
    LEFT JOIN inferred USING (source_id, event_id)
    LEFT JOIN stg_event_waits USING (source_id, event_id)
)
SELECT
    source_id, event_id, start_ns, end_ns, launched_ns, awaited_id,
    awaited_id IS NOT NULL AND recorded_id IS NULL AS is_inferred,
    last_value(if(follows_stream, NULL, event_id) IGNORE NULLS)
        OVER (PARTITION BY source_id, device, stream ORDER BY start_ns, event_id ROWS UNBOUNDED PRECEDING) AS chain_id
FROM causes;
