-- The runs that are of one job, in order of time: they mark the same steps on as many ranks as its most usual run, and
-- call most ops as often. Of several jobs, it is the one with most runs.
WITH kinds AS (
    SELECT run, time, (ranks, list(DISTINCT marker ORDER BY marker)) AS kind
    FROM runs JOIN (SELECT DISTINCT run, marker FROM iterations) USING (run)
    WHERE run IN (SELECT unnest($1::VARCHAR[]))
    GROUP BY run, time, ranks
),
alike AS MATERIALIZED (
    FROM (SELECT *, count(*) OVER (PARTITION BY kind) AS size FROM kinds)
    QUALIFY rank() OVER (ORDER BY size DESC, kind) = 1
),
ops AS MATERIALIZED (SELECT run, place, op, calls FROM _run_ops SEMI JOIN alike USING (run)),
contents AS (SELECT run, sum(hash(place, op)::HUGEINT) AS content FROM ops GROUP BY run),
usual AS (
    SELECT place, op, calls AS usual_calls FROM ops
    WHERE run = (SELECT max(run) FROM contents GROUP BY content ORDER BY count(*) DESC, content LIMIT 1)
)
SELECT run
FROM ops JOIN alike USING (run) LEFT JOIN usual USING (place, op)
GROUP BY run, time
HAVING count(*) FILTER (abs(calls - usual_calls) < greatest(0.5, calls / 10))
    >= 0.6 * greatest(count(*), (SELECT count(*) FROM usual))
ORDER BY time, run;
