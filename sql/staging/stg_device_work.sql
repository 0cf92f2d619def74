-- One row a kernel, copy or fill on a device, for every vendor. This is the one place that classifies device work.
CREATE VIEW stg_device_work AS
SELECT
    spans.* EXCLUDE (role),
    pid AS device,
    replace(tid, 'stream ', '') AS stream,
    CASE
        WHEN category IN ('gpu_memset', 'Memset') OR starts_with(name, '__amd_rocclr_fillBuffer') THEN 'fill'
        WHEN category IN ('gpu_memcpy', 'Memcpy') OR (category = 'mtia_ccp_events' AND name = 'dma_request')
            OR starts_with(name, '__amd_rocclr_copyBuffer') OR starts_with(name, 'MEMORY_COPY_') THEN 'copy'
        -- Only the kernel's own name counts, not the types in its arguments.
        WHEN regexp_matches(name, '^(void )?([\w:]*(\b|_))?([nr]ccl|msccl|cross_device_reduce|multimem_all_'
            || '|(one|two)_shot_all_reduce)') THEN 'communication'
        ELSE 'compute'
    END AS kind
FROM stg_spans AS spans
LEFT JOIN (SELECT source_id, (properties ->> 'base_time_ns')::BIGINT AS base_ns FROM raw_sources) USING (source_id)
WHERE role = 'device'
    AND NOT (category = 'mtia_ccp_events' AND name IN ('event_wait', 'event_record'))
    -- ts 0 with dur 0 means that it was never timed.
    AND NOT (dur_ns = 0 AND start_ns = base_ns);
