-- One row per rank that has a part in a hang, from the flight recorder's dumps. Most ranks only wait; is_cause marks
-- those at which the waits end. A healthy dump has no rows.
--
-- run         The run's name.
-- rank        The rank.
-- is_cause    Whether the waits end at this rank. NULL for a rank without a file that may or may not be a cause.
-- reason      waiting, for a victim. For a cause: never_arrived; never_started, on its device; stuck, in a call that
--             its peers finished; other_call, other_size or other_dtype, than its group; disagreement, where nothing
--             shows which call is right; cycle; no_file; broken_file; or old_file, which was written before the hang.
-- waits_for   The ranks that it waits for directly; at most the lowest 16.
-- collective  The oldest call that it has not finished. For a rank that has none, the call that it holds up.
-- group_name  That call's process group.
-- seq         That call's number in the group.
-- site        The file.py:line that makes that call, if stacks were recorded.
-- what        What it did or waits for, in words.
-- evidence    For a cause, what shows it.
-- dump        If the run holds several dumps of the same ranks, the part of the path that tells this one apart.
CREATE VIEW hung_ranks AS
SELECT run, rank, is_cause, reason, waits_for, collective, group_name, seq, site, what, evidence, dump
FROM _rank_states
WHERE reason IS NOT NULL
ORDER BY run, dump, is_cause DESC NULLS LAST, rank;
