-- The ranks of a hang, the causes first.
SELECT run, rank, is_cause, what, site, dump
FROM hung_ranks
WHERE run IN $1
QUALIFY row_number() OVER (PARTITION BY run ORDER BY is_cause DESC NULLS LAST, dump, rank) <= $2
ORDER BY run, is_cause DESC NULLS LAST, dump, rank;
