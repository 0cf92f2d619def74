-- One row per step, with its part of its source's critical path: from the previous finish to its own, or from its start
-- where it has no period. A trace without steps is one part.
CREATE VIEW stg_path_steps AS
SELECT * FROM (
    SELECT
        run, source_id, rank, marker, step,
        greatest(
            start_ns + e2e_ns - coalesce(period_ns, e2e_ns),
            max(start_ns + e2e_ns) OVER (PARTITION BY source_id ORDER BY start_ns, step, marker
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        ) AS from_ns,
        start_ns + e2e_ns AS until_ns
    FROM stg_trace_iterations
    -- With neither syncs nor launches, nothing ties the device's work to the steps.
    QUALIFY count(device_ns) OVER (PARTITION BY source_id) > 0
        OR source_id NOT IN (SELECT source_id FROM raw_sources WHERE (properties ->> 'omits_syncs') = 'true')
    UNION ALL
    SELECT run, source_id, rank, NULL, NULL, from_ns, last_span.end_ns FROM stg_unmarked_extents
)
WHERE until_ns > from_ns;
