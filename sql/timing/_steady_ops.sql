-- One row per row of top_ops, with total_ns and is_region too.
CREATE VIEW _steady_ops AS
SELECT
    run, place, op, op_type, module, calls, total_ns, self_ns, total_cycles, is_region IS TRUE AS is_region,
    coalesce(total_cycles, self_ns)
        / nullif(sum(coalesce(total_cycles, self_ns)) OVER (PARTITION BY run, place, total_cycles IS NULL), 0) AS share
FROM (
    SELECT
        run, place, op, min(op_type) AS op_type, min(module) AS module,
        sum(COLUMNS('^(calls|total_ns|self_ns)$'))::BIGINT
    FROM _op_sums JOIN timelines USING (run, source_id)
    WHERE is_ranked AND (is_steady OR place = 'host') AND NOT is_start_up
        AND (NOT is_cold OR run IN (SELECT run FROM _compared_steps WHERE is_cold))
    GROUP BY run, place, op
    UNION ALL BY NAME SELECT * FROM _profiled_ops WHERE selection = 'usual'
);
