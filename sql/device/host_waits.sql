-- One row per run and host activity during which the devices sat idle because their next work had not been launched.
-- Only the part of a gap before the launch counts, from the first step's start on. Start-up traces and a server's
-- waits for requests are left out.
--
-- run            The run's name.
-- activity       The innermost range on the launching thread, such as a DataLoader's or a record_function's; outside
--                ranges, an operator or runtime call of a millisecond or more; NULL if there was neither.
-- wait_ns        How long the devices waited during it, summed over ranks.
-- share          That, over the time from the first step's start to the last work's end, from 0 to 1.
-- after_sync_ns  The part of wait_ns in gaps that began while the host waited for the device, and so emptied its queue.
-- sync           The call that did so for most of that time.
-- longest_ns     The longest single wait that it had a part in.
CREATE VIEW host_waits AS
WITH waits AS MATERIALIZED (SELECT * FROM stg_host_waits SEMI JOIN stg_steady_sources USING (run, source_id)),
causes AS (
    SELECT run, activity, sync, sum(wait_ns) AS wait_ns, max(longest_ns) AS longest_ns
    FROM waits
    WHERE wait_ns > 0
    GROUP BY ALL
),
totals AS (SELECT run, sum(span_ns) AS span_ns FROM (SELECT DISTINCT run, source_id, span_ns FROM waits) GROUP BY run)
SELECT
    run, activity, sum(wait_ns)::BIGINT AS wait_ns, sum(wait_ns) / any_value(span_ns) AS share,
    coalesce(sum(wait_ns) FILTER (sync IS NOT NULL), 0)::BIGINT AS after_sync_ns, arg_max(sync, (wait_ns, sync)) AS sync,
    max(longest_ns) AS longest_ns
FROM causes
JOIN totals USING (run)
GROUP BY run, activity
ORDER BY run, wait_ns DESC, activity;
