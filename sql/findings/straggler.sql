-- The other ranks wait for one slow rank, for another reason than its loader, its stalls or its place in a pipeline.
-- @needs: stragglers
WITH causes AS (
    SELECT run, rank, sum(excess_ns) AS excess_ns, arg_max(cause, (excess_ns, key)) AS cause
    FROM (
        SELECT
            run, rank, key, sum(excess_ns) / count(*) AS excess_ns,
            printf('%s takes %s on its %s, against %s on the other ranks.',
                coalesce(min(name), 'Code outside any range'), shown_duration(avg(ns)), place,
                shown_duration(avg(usual_ns))) AS cause
        FROM _excess WHERE fix = 'straggler' GROUP BY run, rank, place, key
    )
    GROUP BY ALL
)
SELECT
    run, least(max(delay_share), 1) AS effect,
    if(count(*) = 1, printf('Rank %d makes the others wait.', min(rank)),
        printf('Ranks %s make the others wait.', shown_list(list(rank ORDER BY rank)))) AS finding,
    concat_ws(' ', printf('%s %.0f%% of all waiting in collectives.', if(count(*) = 1, 'It causes', 'They cause'),
        100 * sum(caused_share)), arg_max(cause, causes.excess_ns)) AS evidence,
    list(rank ORDER BY rank) AS culprit_ranks,
    any_value(COLUMNS('^(saving_ns|saving_share|together_ns|remedy)$'))
FROM (FROM stragglers WHERE is_straggler)
LEFT JOIN causes USING (run, rank)
LEFT JOIN (SELECT run, rank, loading_ns - usual_ns AS loader_ns FROM _loaders
    SEMI JOIN _finding_data_loader USING (run)) USING (run, rank)
LEFT JOIN (FROM _advice WHERE fix = 'straggler') USING (run)
ANTI JOIN _finding_unbalanced_pipeline USING (run)
-- One step is no evidence: profilers start at different times.
ANTI JOIN (SELECT run FROM steps WHERE NOT is_stub GROUP BY run HAVING count(DISTINCT step) = 1) USING (run)
WHERE (loader_ns > coalesce(causes.excess_ns, 0)) IS NOT TRUE
    AND (causes.excess_ns IS NOT NULL OR run NOT IN (SELECT run FROM _advice WHERE fix = 'stall'))
GROUP BY run;
