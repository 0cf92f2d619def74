-- A few steps take far longer than the others.
WITH stalls AS (
    SELECT
        run, list(step ORDER BY step) AS numbers, any_value(steps) AS steps, avg(step_ns) AS slow_ns,
        avg(usual_ns) AS usual_ns,
        if(min(since) = max(since) AND min(since) > 1, min(since), NULL) AS period
    FROM (
        SELECT
            run, step, max(steps) AS steps, avg(step_ns) AS step_ns, avg(usual_ns) AS usual_ns,
            step - lag(step) OVER (PARTITION BY run, marker ORDER BY step) AS since
        FROM _stalled_steps
        -- The other ranks' slow steps only wait for these.
        JOIN (SELECT source_id, step_id, sum(excess_ns) AS excess_ns FROM _excess WHERE fix = 'stall' GROUP BY ALL)
            USING (source_id, step_id)
        WHERE excess_ns > (step_ns - usual_ns) / 2
        GROUP BY run, marker, step
    )
    GROUP BY run
),
causes AS (
    SELECT run, arg_max(cause, (excess_ns, key)) AS cause
    FROM (
        SELECT run, key, sum(excess_ns) AS excess_ns, coalesce('in ' || min(name), 'outside any range') AS cause
        FROM _excess WHERE fix = 'stall' GROUP BY run, key
    )
    GROUP BY run
),
-- A rank is named where it has nearly all of the extra time.
culprits AS (
    SELECT run, rank
    FROM (FROM _excess WHERE fix = 'stall')
    SEMI JOIN (SELECT run FROM timelines GROUP BY run HAVING count(DISTINCT rank) > 1) USING (run)
    GROUP BY run, rank
    QUALIFY sum(excess_ns)
        > threshold.straggler_ratio() * (sum(sum(excess_ns)) OVER (PARTITION BY run) - sum(excess_ns))
)
SELECT
    run, saving_share AS effect,
    coalesce(printf('The job stalls every %,d steps.', period),
        printf('The job stalls in %,d of %,d steps.', len(numbers), steps))
        AS finding,
    printf('%s %s, against %s for the others. The host%s spends the extra time %s.',
        printf(if(len(numbers) = 1, 'Step %s takes', 'Steps %s take'), shown_list(numbers)), shown_duration(slow_ns),
        shown_duration(usual_ns), coalesce(' of rank ' || rank, ''), cause) AS evidence,
    saving_ns, saving_share, together_ns, remedy, if(rank IS NULL, NULL, [rank]) AS culprit_ranks
FROM (FROM _advice WHERE fix = 'stall')
JOIN stalls USING (run)
JOIN causes USING (run)
LEFT JOIN culprits USING (run)
-- A small stall matters only as the reason for a straggler.
WHERE saving_share >= threshold.advice_share() OR run NOT IN (SELECT run FROM _excess WHERE fix = 'straggler');
