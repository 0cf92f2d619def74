-- The ops with most self time: the host's, and the device's where they have no operators.
SELECT run, op, place, module, calls, self_ns, total_cycles, share
FROM top_ops
WHERE run IN $1 AND share > 0 AND (place = 'host' OR run NOT IN (SELECT run FROM top_operators))
QUALIFY row_number() OVER (PARTITION BY run, place ORDER BY share DESC, op) <= $2
ORDER BY run, place, share DESC, op;
