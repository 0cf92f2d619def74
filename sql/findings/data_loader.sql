-- The step waits for its data, on every rank or because of some.
SELECT
    run, saving_share AS effect,
    CASE
        WHEN NOT is_slow THEN 'The step waits for its data.'
        WHEN len(ranks) = 1 THEN printf('Rank %d''s data loader holds up every rank.', ranks[1])
        ELSE printf('The data loaders of ranks %s hold up every rank.', shown_list(ranks))
    END AS finding,
    concat(printf('%s takes %s', name, shown_duration(loading_ns)), if(run IN (SELECT run FROM steps), ' per step', ''),
        if(is_slow, printf(', against %s on the other ranks', shown_duration(usual_ns)), ''), '.') AS evidence,
    saving_ns, saving_share, together_ns, remedy, if(is_slow, ranks, NULL) AS culprit_ranks, name AS culprit_op
FROM (FROM _advice WHERE fix = 'data_loader')
JOIN (
    SELECT run, is_slow, usual_ns, list(rank ORDER BY rank) AS ranks, avg(loading_ns) AS loading_ns,
        arg_max(name, loading_ns) AS name
    FROM _loaders GROUP BY ALL
) USING (run);
