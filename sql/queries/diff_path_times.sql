-- The median time of a step's critical path on the host and on the device.
WITH parts AS (
    SELECT run, sum(if(kind IN ('host', 'launch') OR NOT has_device, dur_ns, 0)) AS host_ns,
        sum(dur_ns) - host_ns AS device_ns
    FROM (SELECT *, source_id IN (SELECT source_id FROM _device_unions) AS has_device FROM _advised_path)
    SEMI JOIN (FROM steps WHERE batch IS NOT DISTINCT FROM $4) USING (source_id, step_id)
    WHERE run IN ($1, $2) AND marker = $3 GROUP BY run, source_id, step_id
)
SELECT run, median(host_ns) AS host, median(device_ns) AS device FROM parts GROUP BY run;
