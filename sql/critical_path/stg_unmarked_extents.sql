-- One row per trace without steps: when it starts, and the span that ends last.
-- Stored per source.
CREATE VIEW stg_unmarked_extents AS
SELECT
    run, source_id, any_value(rank) AS rank, min(start_ns) AS from_ns,
    max({end_ns: end_ns, is_work: is_work, event_id: event_id, pid: pid, tid: tid}) AS last_span
FROM (
    SELECT run, source_id, rank, start_ns, end_ns, false AS is_work, event_id, pid, tid
    FROM stg_spans
    SEMI JOIN (SELECT source_id FROM stg_timelines ANTI JOIN stg_step_markers USING (source_id)) USING (source_id)
    ANTI JOIN stg_unknown_spans USING (source_id, event_id)
    WHERE role NOT IN ('device', 'bookkeeping')
        -- With no syncs recorded, no path leads from the host's last span back to the device.
        AND source_id NOT IN (SELECT source_id FROM raw_sources WHERE (properties ->> 'omits_syncs') = 'true')
    UNION ALL
    SELECT run, source_id, rank, start_ns, end_ns, true, event_id, pid, tid
    FROM stg_launched_work ANTI JOIN stg_step_markers USING (source_id)
)
GROUP BY run, source_id;
