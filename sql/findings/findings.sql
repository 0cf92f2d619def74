-- One row per finding about a run, in plain sentences with figures. Faults come first, then advice in order
-- of the time that it would save, then the rest in order of effect.
--
-- run           The run's name; for a comparison, its target.
-- kind          Numerical faults: divergence, anomaly, wrong_op. Performance: data_loader, sync_in_loop, launch_bound,
--               host_bound, stall, pageable_copies, exposed_copies, slow_matmul, float32_matmul, unfused_kernels,
--               exposed_communication, straggler, uneven_ranks, unbalanced_pipeline, dominant_op. Capture problems:
--               precision, lost_data, lost_launches, lost_kernels, missing_ranks, unclassified_kernels, unknown_tracks,
--               clashing_ranks, unexplained_time, dependency_cycle, unknown_graphs.
--               Memory: memory_growth, unused_reserve. A job that died, ranked with the faults: out_of_memory, hang.
-- effect        The share of the run's time that it affects, from 0 to 1. It is 1 for a fault or a leak, and NULL for a
--               capture problem or an unused reserve.
-- finding       The claim, the saving, the evidence and the remedy, as one text.
-- saving_ns     For advice, the time per step that its remedy is predicted to save, by a replay of the run.
-- saving_share  saving_ns as a share of the mean step.
-- claim         What is wrong.
-- evidence      The figures that show it, unless the claim has them.
-- remedy        What to change.
-- together_ns   For a run's second and third largest saving, the predicted saving together with the larger ones.
--               Savings do not add up.
-- culprit_ranks  The ranks that it accuses.
-- culprit_op     The op that it accuses.
-- saving_text    The saving in words, such as "1.18 ms per step (16%)".
CREATE VIEW findings AS
SELECT
    run, kind, effect,
    concat_ws(' ', found.finding, 'A fix is predicted to save ' || saving_text
        || coalesce(', or ' || shown_duration(together_ns) || ' together with the larger fixes', '') || '.',
        evidence, remedy) AS finding,
    saving_ns, saving_share, found.finding AS claim, evidence, remedy, together_ns, culprit_ranks, culprit_op,
    saving_text
-- The catalog gathers these two from the files in sql/findings, and from the user's.
FROM (
    SELECT *, printf('%s %s (%.0f%%)', shown_duration(saving_ns),
        if(run IN (SELECT run FROM timelines WHERE has_steps), 'per step', 'of this trace'), 100 * saving_share)
        AS saving_text
    FROM (SELECT * FROM _run_findings UNION ALL BY NAME SELECT * FROM _other_findings)
) AS found
WHERE found.finding IS NOT NULL
ORDER BY kind NOT IN ('divergence', 'anomaly', 'wrong_op', 'out_of_memory', 'hang'), saving_share DESC NULLS LAST,
    effect DESC NULLS LAST, run, kind, finding;
