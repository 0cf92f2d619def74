-- One row per run: the shares of its steady state in which communication and copies were not overlapped by compute.
CREATE VIEW stg_exposed_shares AS
SELECT
    run, sum(exposed_comm_ns) / nullif(sum(span_ns), 0) AS comm_share,
    sum(overlap_ns) / nullif(sum(comm_ns), 0) AS hidden_share,
    sum(exposed_copy_ns) / nullif(sum(span_ns), 0) AS copy_share
FROM stg_device_totals
SEMI JOIN stg_steady_sources USING (run, source_id)
WHERE scope = 'steady'
GROUP BY run;
