-- One stage of a pipeline has more work than the others.
SELECT
    run, saving_share AS effect, printf('The pipeline waits for its stage on rank %d.', slowest) AS finding,
    printf('That stage works for %s per step, against a mean of %s. The stages are idle for %.0f%% of the time.',
        shown_duration(most_ns), shown_duration(mean_ns), 100 * bubble_share) AS evidence,
    saving_ns, saving_share, together_ns, remedy, [slowest] AS culprit_ranks
FROM (FROM _advice WHERE fix = 'unbalanced_pipeline')
JOIN (
    SELECT run, arg_max(rank, busy_ns) AS slowest, max(busy_ns) AS most_ns, avg(busy_ns) AS mean_ns,
        avg(bubble_share) AS bubble_share
    FROM pipeline_stages GROUP BY run
) USING (run);
