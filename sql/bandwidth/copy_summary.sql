-- One row per run and kind of copy.
--
-- run          The run's name.
-- kind         As in copies.
-- calls        All copies, those too short to time included.
-- total_bytes  Their summed size, where it is known.
-- total_ns     Their summed time.
-- gb_s         Total bytes divided by total time, over the copies that have both.
CREATE VIEW copy_summary AS
SELECT
    run, kind,
    count(*) AS calls,
    try_cast(sum(size_bytes) AS BIGINT) AS total_bytes,
    sum(dur_ns)::BIGINT AS total_ns,
    sum(size_bytes) FILTER (gb_s IS NOT NULL) / sum(dur_ns) FILTER (gb_s IS NOT NULL) AS gb_s
FROM copies
GROUP BY run, kind
ORDER BY run, total_ns DESC;
