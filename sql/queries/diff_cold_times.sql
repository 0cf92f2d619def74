-- step_op_times, with the cold inferences where a run has those apart.
WITH cold AS (
    SELECT * EXCLUDE (selection, is_cold) FROM _profiled_steps WHERE selection = 'cold'
    UNION ALL BY NAME
    SELECT run, place, op, steps, sum(calls) / steps AS calls_per_step, sum(self_ns) / steps AS mean_ns
    FROM _op_sums JOIN (SELECT run, count(*) AS steps FROM steps WHERE is_cold GROUP BY run) USING (run)
    WHERE is_cold
    GROUP BY run, place, op, steps
)
FROM cold UNION ALL BY NAME FROM step_op_times ANTI JOIN cold USING (run, place);
