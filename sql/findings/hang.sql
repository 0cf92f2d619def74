-- Ranks wait for each other in a flight recorder's dump.
WITH faults AS (
    SELECT
        run, dump, is_cause, reason, what, min(rank) AS first_rank, count(*) AS ranks,
        concat(if(count(*) > 1, 'ranks ', 'rank '), shown_list(min(rank, 9)), if(
            count(*) > 8, printf(' (%,d in all)', count(*)), ''), ' ', what) AS claim,
        arg_min(evidence, rank) AS evidence
    FROM hung_ranks
    GROUP BY run, dump, is_cause, reason, what
),
told AS (
    SELECT
        *, row_number() OVER (PARTITION BY run, dump, is_cause ORDER BY ranks DESC, first_rank) AS place,
        CASE
            WHEN reason = 'never_arrived' THEN 'Look at what the host of a rank that never arrived was doing, in its '
                || 'log or with py-spy: a branch that only it takes, data loading, a lock, or a receive with no send.'
            WHEN reason IN ('stuck', 'never_started') THEN 'Check the device of a rank that is stuck: look for a CUDA '
                || 'error in its log, and for an Xid in dmesg.'
            WHEN reason IN ('other_call', 'disagreement', 'cycle') THEN 'Make every rank issue the same calls in the '
                || 'same order, with the same sizes. Look for a branch that depends on the rank or on its data.'
            WHEN reason IN ('other_size', 'other_dtype') THEN 'Pass the same size and type on every rank.'
            WHEN is_cause THEN 'Look for a crash or a kill, such as for lack of memory, in the log of a rank that '
                || 'left no dump of the hang. If its file was only not collected, add it.'
            WHEN is_cause IS NULL THEN 'Collect the files of all ranks.'
        END AS remedy
    FROM faults
),
hangs AS (
    SELECT
        run, dump,
        string_agg(claim, '; ' ORDER BY first_rank) FILTER (is_cause AND place <= 4) AS causes,
        sum(ranks) FILTER (is_cause AND place > 4)::BIGINT AS more_causes,
        any_value(claim) FILTER (NOT is_cause AND place = 1) AS most_wait,
        sum(ranks) FILTER (NOT is_cause)::BIGINT AS victims,
        any_value(claim) FILTER (is_cause IS NULL AND place = 1) AS suspects,
        string_agg(DISTINCT evidence, ' ' ORDER BY evidence) FILTER (is_cause AND place <= 2) AS evidence,
        string_agg(DISTINCT remedy, ' ' ORDER BY remedy) || if(
            bool_and(reason IN ('never_arrived', 'never_started', 'stuck')) FILTER (is_cause),
            ' If the job was still running when it was dumped, such a rank may only be slow.', '') AS remedy
    FROM told
    GROUP BY run, dump
)
SELECT
    run, 1 AS effect,
    concat('The job hangs', ' in ' || dump, coalesce(
        ' because ' || causes || coalesce(printf('; and %,d more', more_causes), ''),
        concat(', and the dumps do not show which rank is at fault', ': ' || most_wait)), '.') AS finding,
    nullif(concat_ws(' ', evidence,
        if(causes IS NULL, NULL, printf('In all, %,d other %s.', victims, if(victims = 1, 'rank waits', 'ranks wait'))),
        'R' || suspects[2:] || '.',
        if(causes IS NULL AND suspects IS NULL, 'No rank that is known to be in the group is missing from it.', NULL)
    ), '') AS evidence,
    coalesce(remedy, 'Check the network and the devices of these ranks, and that each has left a file.') AS remedy,
    culprit_ranks
FROM hangs
LEFT JOIN (SELECT run, list(DISTINCT rank ORDER BY rank) AS culprit_ranks FROM hung_ranks WHERE is_cause GROUP BY run)
    USING (run);
