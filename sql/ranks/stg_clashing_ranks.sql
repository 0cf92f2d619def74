-- One row per trace whose rank was assumed, and is also that of a trace from another host.
CREATE VIEW stg_clashing_ranks AS
SELECT run, source_id
FROM stg_timelines
WHERE rank IS NOT NULL AND run IN (SELECT run FROM raw_diagnostics WHERE code = 'assumed_rank')
QUALIFY count(DISTINCT properties ->> 'host') OVER (PARTITION BY run, rank) > 1;
