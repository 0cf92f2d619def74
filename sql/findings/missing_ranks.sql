-- Some ranks have no trace.
SELECT run, NULL AS effect, printf(
    'The run has no trace for %d of its %d ranks (%s%s), so a straggler may be among them.', count(*), max(world_size),
    array_to_string(min(rank, 8), ', '), if(count(*) > 8, ', ...', '')) AS finding
FROM missing_ranks
GROUP BY run;
