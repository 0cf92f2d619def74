-- One row per allocation or release by PyTorch's allocator; from a memory snapshot, or a trace with profile_memory. An
-- event that several snapshots of a process record is listed under the latest.
--
-- run              The run's name.
-- source_id        Joins to sources.
-- rank             The source's rank.
-- event_id         Joins to events; NULL for a snapshot.
-- device           cpu, or gpu:N.
-- ts_ns            When it happened.
-- change_bytes     Its size; negative for a release.
-- allocated_bytes  The total in use after it. A snapshot's is counted back from the state at the dump.
-- reserved_bytes   The total that the allocator holds, in use or cached.
-- is_relative      Whether allocated_bytes is relative to the start of the trace, because the trace has no totals (as
--                  in traces from 2021).
-- op               The innermost operator that was running on its thread; NULL if none was.
-- position         Its place in the order of its source and device. Old snapshots have no times.
CREATE VIEW memory_timeline AS
SELECT
    run, source_id, rank, event_id, device, ts_ns, change_bytes,
    if(is_sound, allocated_bytes, NULL) AS allocated_bytes, if(is_sound, reserved_bytes, NULL) AS reserved_bytes,
    is_relative, op, position
FROM _allocations
JOIN (SELECT source_id AS own_id, device AS own_device, is_sound, repeated_ns FROM _memory_histories)
    ON source_id = own_id AND device IS NOT DISTINCT FROM own_device
WHERE kind = 'change' AND (ts_ns >= repeated_ns) IS NOT true;
