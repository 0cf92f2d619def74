-- One row per marked step or inference. Device work belongs to the step that launched it, whenever it ran. Work whose
-- launch is not in the file belongs to no step.
--
-- run          The run's name.
-- source_id    Joins to sources.
-- rank         The source's rank.
-- marker       What marks it: ProfilerStep, JAX's step_num, ONNX Runtime's model_run, a serving engine's prefill,
--              decode or mixed, an NPU's graph, or what was given to --step-marker.
-- is_training  Whether the marker denotes training steps, which overlap, rather than inferences.
-- step         The marker's number, or else its position, from 0.
-- start_ns     When the marker began.
-- host_ns      The marker's length on the host: what PARAM reports as E2E time.
-- device_ns    The union of the device work that it launched, or an NPU's graph time; NULL if there is none.
-- e2e_ns       The time from its start until both the marker and its device work have ended.
-- period_ns    The time from the end of the previous step to the end of this one, including device work. NULL for the
--              first step in a source, after a gap in the recording, and for a step that finishes before an earlier
--              one. For a serving step it is capped at e2e_ns, since the pause before the step may be a wait for
--              requests.
-- is_stub      Whether it is the nearly empty last step that a profiler closes as it stops.
-- is_cold      Whether it is the first inference after a model was loaded, which is often several times slower.
-- is_pipelined  Whether steps of this kind start before the previous one is done, so that period_ns is their step time.
--               True for training, and for a server whose host runs ahead of its device.
-- basis        How the time of this kind of step is measured: "period" where steps are pipelined, else "end-to-end
--              time". A host that runs ahead of its device makes host_ns too short and e2e_ns too long.
-- time_ns      The step time on that basis, which every headline figure uses. NULL for a stub, and for a cold inference
--              if there are warm ones.
-- batch        A server's batch, as "32 requests" or "2 requests, 4,096 tokens". Steps of different batches are never
--              pooled. NULL for other steps.
-- @stored: run
CREATE VIEW iterations AS
WITH listed AS (
    SELECT
        run, source_id, rank, marker, is_training, step, start_ns, host_ns, device_ns, e2e_ns, period_ns, batch,
        coalesce(is_stub, false) AS is_stub,
        coalesce(is_cold, false) AS is_cold,
        is_training OR coalesce(bool_or(runs_ahead) OVER (PARTITION BY run, marker), false) AS is_pipelined
    FROM (FROM steps ANTI JOIN (FROM timelines WHERE is_start_up) USING (source_id) UNION ALL BY NAME FROM _inferences)
)
SELECT
    * EXCLUDE (batch),
    if(bool_or(is_pipelined AND period_ns IS NOT NULL AND NOT is_stub) OVER kind, 'period', 'end-to-end time') AS basis,
    CASE
        WHEN is_stub OR (is_cold AND bool_or(NOT is_cold AND e2e_ns IS NOT NULL) OVER kind) THEN NULL
        WHEN basis = 'period' THEN period_ns
        ELSE e2e_ns
    END AS time_ns,
    batch
FROM listed
WINDOW kind AS (PARTITION BY run, marker)
ORDER BY run, rank, source_id, marker, step;
