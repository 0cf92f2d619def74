-- The operators that launched most device work.
SELECT run, op AS operator, shapes, module, family, calls, device_ns, device_ns / nullif(calls, 0) AS per_call_ns, share
FROM top_operators
WHERE run IN $1
QUALIFY row_number() OVER (PARTITION BY run ORDER BY share DESC, op, input_shapes) <= $2
ORDER BY run, share DESC, op, input_shapes;
