-- One row per finding about a run, as plain sentences with their figures. Wrong numbers come first, then advice by the
-- time that it could save, then the rest by their effect.
--
-- run           The run's name; for a comparison, its target.
-- kind          Wrong numbers: divergence, anomaly, wrong_op. Time: data_loader, sync_in_loop, launch_bound, host_bound,
--               pageable_copies, exposed_copies, slow_matmul, float32_matmul, exposed_communication, straggler,
--               dominant_op. Flaws of the capture: precision, lost_data, lost_launches, lost_kernels, missing_ranks,
--               unclassified_kernels, unknown_tracks.
-- effect        The part of the run's time that it concerns, from 0 to 1. Wrong numbers count as 1. NULL for a flaw of the
--               capture.
-- finding       The evidence; for advice, also the saving and the usual remedy.
-- saving_ns     For advice, an upper bound on the time that a fix could save per step, judged on the critical path.
--               Savings overlap, so they do not add up.
-- saving_share  That, as a part of a step.
CREATE VIEW findings AS
SELECT
    run, kind, effect,
    concat_ws(' ', found.finding, printf(
        'A fix could save at most %s %s (%.0f%%), which is an upper bound.',
        CASE
            WHEN saving_ns >= 1e9 THEN printf('%.2f s', saving_ns / 1e9)
            WHEN saving_ns >= 999_500 THEN printf('%.3g ms', saving_ns / 1e6)
            ELSE printf('%.3g µs', saving_ns / 1e3)
        END,
        if(run IN (SELECT run FROM stg_step_markers), 'per step', 'of this trace'), 100 * saving_share
    ) || coalesce(' ' || remedy, '')) AS finding,
    saving_ns, saving_share
-- The catalog gathers these two from the files in sql/findings, and from the user's.
FROM (SELECT * FROM stg_run_findings UNION ALL BY NAME SELECT * FROM stg_other_findings) AS found
WHERE found.finding IS NOT NULL
ORDER BY kind NOT IN ('divergence', 'anomaly', 'wrong_op'), saving_share DESC NULLS LAST, effect DESC NULLS LAST, run, kind, finding;
