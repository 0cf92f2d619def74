-- One row a run and rank that has collectives: how long it made the others wait. The last rank to arrive at a
-- collective caused all the waiting in it. A straggler causes three times the wait of every rank that is not one, also
-- without its worst step, and holds up each rank that waits for 2% of the run's time or more: 10%, if it was last so
-- seldom that chance could explain it.
--
-- run             The run's name.
-- rank            The rank.
-- matched         Its collectives that were matched across ranks.
-- times_last      At how many of them it arrived last.
-- wait_caused_ns  The others' summed wait at those; NULL if nothing was matched.
-- caused_share    Its part of all the waiting in the run, from 0 to 1.
-- delay_ns        The mean wait of another rank at each of those, summed. It is the most that it cost the run: a rank
--                 can compute while its collective waits.
-- delay_share     That, over the time that a rank was traced for.
-- waited_ns       Its own summed wait for others.
-- is_straggler    Whether the others clearly wait for it. False for all when the ranks are even.
CREATE VIEW stragglers AS
WITH calls AS MATERIALIZED (SELECT * FROM stg_collective_waits),
traced AS (
    SELECT run, sum(last_ns - first_ns) / count(DISTINCT rank) AS traced_ns
    FROM (
        SELECT run, source_id, rank, min(start_ns) AS first_ns, max(end_ns) AS last_ns
        FROM (
            SELECT run, source_id, rank, start_ns, end_ns FROM calls
            UNION ALL
            SELECT run, source_id, rank, start_ns, end_ns FROM stg_step_markers WHERE rank IS NOT NULL
        )
        GROUP BY ALL
    )
    GROUP BY run
),
by_match AS (
    SELECT run, last_rank AS rank, step, sum(wait_ns) AS caused_ns, sum(wait_ns / (ranks - 1)) AS delay_ns
    FROM calls
    WHERE last_rank IS NOT NULL
    GROUP BY run, series, place, last_rank, step
),
by_step AS (
    SELECT run, rank, step, sum(caused_ns) AS caused_ns, sum(delay_ns) AS delay_ns, sum(caused_ns ** 2) AS squares
    FROM by_match
    GROUP BY ALL
),
caused AS (
    SELECT
        run, rank, sum(caused_ns) AS caused_ns, max(caused_ns) AS worst_step_ns, sum(delay_ns) AS delay_ns,
        -- As how many equal waits these count: one long wait among short ones is one.
        sum(caused_ns) ** 2 / nullif(sum(squares), 0) AS occasions
    FROM by_step
    GROUP BY ALL
),
own AS (
    SELECT
        run, rank, count(wait_ns) AS matched, count(*) FILTER (last_rank = rank AND ranks > 1) AS times_last,
        sum(wait_ns)::BIGINT AS waited_ns, count(DISTINCT step) AS steps
    FROM calls
    GROUP BY ALL
),
ranked AS (
    SELECT
        *,
        if(matched > 0, coalesce(caused_ns, 0), NULL)::BIGINT AS wait_caused_ns,
        row_number() OVER worst_first AS place,
        -- One hiccup does not make a straggler.
        if(steps > 2, (caused_ns - worst_step_ns) * steps / (steps - 1), caused_ns) AS steady_ns,
        coalesce(lead(caused_ns) OVER worst_first, 0) AS next_ns,
        count(*) OVER (PARTITION BY run) AS run_ranks
    FROM own
    LEFT JOIN caused USING (run, rank)
    JOIN traced USING (run)
    WINDOW worst_first AS (PARTITION BY run ORDER BY caused_ns DESC NULLS LAST, rank)
),
-- Up to half of the ranks, and no more than there are steps to tell them from chance, can be slow together.
cuts AS (
    SELECT
        *,
        min(place) FILTER (place <= greatest(1, least(run_ranks // 2, steps // 2)) AND caused_ns >= 3 * next_ns)
            OVER (PARTITION BY run) AS last_slow_place
    FROM ranked
),
-- The logarithm of the chance that, among even ranks, some set of this size is last on all those occasions.
chances AS (
    SELECT
        *,
        lgamma(run_ranks + 1) - lgamma(last_slow_place + 1) - lgamma(run_ranks - last_slow_place + 1)
            + ln(last_slow_place / run_ranks) * sum(occasions) FILTER (place <= last_slow_place) OVER (PARTITION BY run)
            AS log_chance
    FROM cuts
)
SELECT
    run, rank, matched, times_last, wait_caused_ns,
    wait_caused_ns / nullif(sum(wait_caused_ns) OVER (PARTITION BY run), 0) AS caused_share,
    round(if(matched > 0, coalesce(chances.delay_ns, 0), NULL))::BIGINT AS delay_ns,
    if(matched > 0, coalesce(chances.delay_ns, 0), NULL) / traced_ns AS delay_share,
    waited_ns,
    coalesce(
        place <= last_slow_place
        AND steady_ns >= 3 * max(if(place = last_slow_place, next_ns, NULL)) OVER (PARTITION BY run)
        AND chances.delay_ns * steady_ns / nullif(caused_ns, 0) >= if(log_chance <= ln(0.01), 0.02, 0.1) * traced_ns
        -- The members of a jittery group wait for each other alike.
        AND caused_ns >= 2 * waited_ns,
        false
    ) AS is_straggler
FROM chances
ORDER BY run, rank;
