-- Two runs' times per step side by side, with whether each change is more than noise.
WITH ops AS MATERIALIZED (
    SELECT * FROM {times} WHERE run IN ({base}, {new})
    -- Of several kinds of step, such as prefill and decode: the one that is compared, else the most frequent.
    QUALIFY marker IS NULL OR (marker, batch) IS NOT DISTINCT FROM arg_max(
        (marker, batch), ((marker, batch) IS NOT DISTINCT FROM ({marker}, {batch}), marker IS NOT NULL, steps, marker,
            batch)
    ) OVER (PARTITION BY run)
),
sides AS (
    SELECT
        place, op,
        base.calls_per_step AS base_calls, new.calls_per_step AS new_calls,
        base.mean_ns AS base_ns, new.mean_ns AS new_ns,
        base.mean_cycles AS base_cycles, new.mean_cycles AS new_cycles,
        -- Welch's 95% interval for the difference of the means. Over a few steps it is many standard errors wide.
        base.stddev_ns ** 2 / base.steps AS base_variance, new.stddev_ns ** 2 / new.steps AS new_variance,
        (base_variance + new_variance) ** 2
            / nullif(base_variance ** 2 / (base.steps - 1) + new_variance ** 2 / (new.steps - 1), 0) AS freedom,
        [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26][floor(freedom + 1e-9)::BIGINT] AS student_t,
        coalesce(student_t, 1.96 + 2.6 / freedom, 0) * sqrt(base_variance + new_variance) AS noise_ns,
        if(base_calls IS NULL, 0, base_ns) AS from_ns, if(new_calls IS NULL, 0, new_ns) - from_ns AS change_ns,
        if(base_calls IS NULL, 0, base_cycles) AS from_cycles,
        if(new_calls IS NULL, 0, new_cycles) - from_cycles AS change_cycles
    FROM (SELECT * FROM ops WHERE run = {base}) AS base
    FULL JOIN (SELECT * FROM ops WHERE run = {new}) AS new USING (place, op)
)
SELECT
    place, op,
    CASE
        WHEN base_calls IS NULL THEN 'added'
        WHEN new_calls IS NULL THEN 'removed'
        WHEN coalesce(change_ns, change_cycles) IS NULL THEN 'unknown'
        WHEN coalesce(abs(change_ns) <= greatest(noise_ns, from_ns / 100), abs(change_cycles) <= from_cycles / 100)
            THEN 'same'
        WHEN coalesce(change_ns, change_cycles) > 0 THEN 'slower'
        ELSE 'faster'
    END AS change,
    base_calls, new_calls, base_ns, new_ns, change_ns, noise_ns, base_cycles, new_cycles, change_cycles
FROM sides
ORDER BY change = 'same', abs(change_ns) DESC NULLS LAST, abs(change_cycles) DESC NULLS LAST, place, op;
