-- Step time over the steps.
WITH steps AS (
    SELECT *,
        count(DISTINCT rank) OVER (PARTITION BY run) AS ranks,
        -- At most 200 points a line.
        ceil(count(DISTINCT step) OVER (PARTITION BY run) / 200)::BIGINT AS stride,
        dense_rank() OVER (PARTITION BY run ORDER BY step) - 1 AS place,
        dense_rank() OVER (PARTITION BY run ORDER BY marker) AS marker_number
    FROM iterations
    WHERE {chosen} AND time_ns IS NOT NULL
)
SELECT
    run, marker, if(ranks <= 8, rank, NULL) AS rank, min(step) AS step,
    basis, count(*) AS samples,
    median(time_ns) AS median_ns, min(time_ns) AS min_ns, max(time_ns) AS max_ns,
    arg_max(steps.rank, (time_ns, steps.rank)) AS slowest_rank, batch
FROM steps
WHERE marker_number <= 10
GROUP BY run, marker, basis, if(ranks <= 8, steps.rank, NULL), place // stride, batch
-- A point never pools a server's sizes. It shows the one that took most of its steps' time.
QUALIFY row_number() OVER (
    PARTITION BY run, marker, basis, if(ranks <= 8, steps.rank, NULL), place // stride
    ORDER BY sum(time_ns) DESC, batch) = 1
ORDER BY run, marker, 3, 4;
