-- One row per source and kind of repair, data loss or assumption.
--
-- run        The run's name.
-- source_id  Joins to sources.
-- rank       The source's rank.
-- path       The source's path.
-- severity   info; warning: something was repaired or assumed; error: something was lost.
-- code       A stable name for the kind.
-- count      How often it occurred.
-- message    What happened, and where it first happened.
CREATE VIEW diagnostics AS
SELECT run, source_id, sources.rank, sources.path, notes.severity, notes.code, notes.count, notes.message
FROM (
    SELECT * FROM raw_diagnostics
    UNION ALL
    SELECT
        run, source_id, 'warning', 'unmatched_collectives', count(*),
        concat('the ranks made different numbers of these calls, so they were not matched; the first is ',
            arg_min(coalesce(collective, kernel), start_ns), ' in step ' || min(step))
    FROM _collective_waits
    WHERE NOT counts_agree
    GROUP BY run, source_id
    UNION ALL
    SELECT run, source_id, 'info', 'startup_trace', 1,
        'it records the capture of graphs, so steps and findings leave it out'
    FROM timelines
    WHERE is_start_up
    UNION ALL
    SELECT
        run, source_id, 'warning', 'inferred_operators', sum(calls)::BIGINT,
        'these calls in its graphs are inferred from an eager run, or from a capture that fits in part'
    FROM _operator_sums
    WHERE is_inferred
    GROUP BY run, source_id
    UNION ALL
    SELECT
        run, min(source_id), 'warning', 'dependency_cycle', 1,
        'the ranks seem to wait for each other in a cycle, so nothing is predicted'
    FROM timelines SEMI JOIN (FROM _predictions WHERE saving_ns IS NULL) USING (run)
    GROUP BY run
) AS notes
JOIN raw_sources AS sources USING (run, source_id)
ORDER BY run, path, code;
