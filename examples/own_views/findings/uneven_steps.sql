-- Steps vary in length by more than a tenth.
SELECT run, NULL AS effect, printf('Its %s steps vary in length by %.0f%%.', marker, 100 * jitter) AS finding
FROM step_jitter
WHERE jitter > 0.1
