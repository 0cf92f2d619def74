-- Some ranks have no trace.
SELECT run, NULL AS effect, printf(
    'The run has no trace for %,d of its %,d ranks (%s), so a straggler may be among them.', count(*), max(world_size),
    shown_list(min(rank, 9))) AS finding
FROM missing_ranks
GROUP BY run;
