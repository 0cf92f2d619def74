-- The spread of each measure of a step that two runs could be compared by, best first. All but the first are for runs
-- whose headlines are missing or of different kinds. A time that only the device saw is not held against one that the
-- host saw. A cold inference is often several times slower, so it meets a warm one only at last.
WITH contexts AS (
    SELECT marker, batch
    FROM (SELECT run, marker, batch, avg(context_tokens) AS context FROM steps WHERE run IN ($1, $2) GROUP BY ALL)
    GROUP BY ALL
    -- Attention's time grows with the context, so a shorter one is a lighter load too.
    HAVING max(context) > min(context) * (1 + threshold.like_context_share())
),
own AS MATERIALIZED (SELECT * FROM iterations ANTI JOIN contexts USING (marker, batch) WHERE run IN ($1, $2)),
figures AS (
    SELECT
        0 AS place, 'ns' AS unit, run, marker, batch, step, time_ns AS figure, bool_and(is_cold) OVER kind AS is_cold,
        if(count(host_ns) OVER kind = 0, 'device time', basis) AS measure
    FROM own
    WHERE time_ns IS NOT NULL
    WINDOW kind AS (PARTITION BY run, marker, batch)
    UNION ALL
    SELECT
        place, 'ns', run, marker, batch, step, if(is_device, device_ns, if(host_ns IS NULL, NULL, e2e_ns)) AS figure,
        coalesce(of_cold, false), if(is_device, 'device time', 'end-to-end time')
            || if(of_cold IS NULL, ', cold against warm', '')
    FROM own
    JOIN (VALUES (1, false, false), (2, true, false), (3, false, true), (4, true, true), (5, false, NULL),
        (6, true, NULL))
        AS measures(place, is_device, of_cold) ON coalesce(is_cold = of_cold, true)
    WHERE NOT is_stub AND figure > 0
    UNION ALL
    SELECT 7, 'cycles', run, 'NPU', NULL, NULL, timeline_cycles, false, 'NPU timeline'
    FROM npu_summary
    WHERE run IN ($1, $2) AND timeline_cycles > 0
)
SELECT
    * EXCLUDE (figure, step, slowest_step), count(*) AS count, quantile_cont(figure, [0.5, 0.1, 0.9]) AS quantiles,
    [avg(figure), 1.4826 * mad(figure::DOUBLE), avg(figure) FILTER (step <> slowest_step)] AS means
FROM (
    SELECT *, arg_max(step, figure) OVER (PARTITION BY place, run, marker, batch, is_cold, measure) AS slowest_step
    FROM figures
)
GROUP BY ALL
HAVING median(figure) > 0
ORDER BY place, marker, batch;
