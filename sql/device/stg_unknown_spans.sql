-- One row per span that seems to have run on a device, and that no rule recognises: it lies under a device's process,
-- or its category names a device. It counts as neither host work nor device work.
-- Stored per source.
CREATE VIEW stg_unknown_spans AS
WITH titled AS (
    SELECT run, source_id, pid, arg_max(title, length(title)) AS track
    FROM (
        SELECT run, source_id, pid, coalesce(args ->> 'name', args ->> 'labels') AS title
        FROM raw_trace_events
        WHERE ph = 'M' AND name IN ('process_name', 'process_labels')
    )
    GROUP BY ALL
    HAVING bool_or(regexp_matches(title, '(^|[^a-z])([ghnxti]pu|mtia|mlu|device|hardware|accelerator)([^a-z]|$)', 'i'))
        AND NOT bool_or(regexp_matches(title, '^CPU$|^/host:'))
)
SELECT run, source_id, event_id, pid, tid, start_ns, end_ns, coalesce(track, 'category ' || category) AS track
FROM stg_spans
LEFT JOIN titled USING (run, source_id, pid)
ANTI JOIN stg_qaic_files USING (run, source_id)
WHERE role = 'other' AND (titled.track IS NOT NULL
    OR regexp_matches(category, '(^|_)kernels?$|^(gpu|hpu|npu|tpu|device)(_op|_task|_mem\w+)?$', 'i'));
