-- The largest holders on each run's fullest device, when it ran out of memory, or else at its peak or its end.
SELECT run, site, size_bytes, share, nullif(op, site) AS op, blocks, moment, device, rank
FROM (SELECT *, sum(size_bytes) OVER (PARTITION BY source_id, device, moment) AS total_bytes FROM memory_holders
    WHERE run IN $1)
QUALIFY row_number() OVER (PARTITION BY source_id, device, moment ORDER BY size_bytes DESC, site) <= least($2, 30)
    AND rank() OVER (
        PARTITION BY run ORDER BY moment <> 'oom', device = 'cpu', moment <> 'peak', total_bytes DESC, source_id, device
    ) = 1
ORDER BY run, size_bytes DESC, site;
