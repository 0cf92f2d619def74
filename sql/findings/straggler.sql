-- The other ranks wait for one.
WITH on_path AS (
    SELECT run, last_rank AS rank, sum(greatest(least(arrived_ns - start_ns, dur_ns), 0) / dur_ns * step_share) AS wait_share
    FROM stg_advised_path
    JOIN stg_late_arrivals USING (source_id, event_id)
    WHERE kind = 'communication'
    GROUP BY ALL
),
ranks AS (SELECT *, count(*) OVER (PARTITION BY run) AS ranks FROM stragglers)
SELECT
    run, least(delay_share, 1) AS effect,
    printf('Rank %d makes the others wait: it causes %.0f%% of all waiting in collectives, and their collectives wait for '
        || 'it during %.0f%% of the traced time.', rank, 100 * caused_share, 100 * delay_share) AS finding,
    -- Gloo's collectives run on host threads, and a trace does not show who waits for those.
    if(hidden_share IS NULL, effect, nullif(wait_share, 0) * ranks / (ranks - 1)) AS saving_share,
    saving_share * step_ns AS saving_ns,
    printf('Look at what rank %d does meanwhile in critical_path. The usual causes are uneven batches, a slow data loader '
        || 'and a throttled device.', rank) AS remedy
FROM ranks
LEFT JOIN on_path USING (run, rank)
LEFT JOIN stg_exposed_shares USING (run)
LEFT JOIN stg_path_savings USING (run)
WHERE is_straggler;
