-- One row per segment of the critical path in the steps that advice is based on. Summed over a run, step_ns is a mean
-- time per step and rank, and step_share is a share of a step.
CREATE VIEW stg_advised_path AS
SELECT segments.*, dur_ns / steps AS step_ns, dur_ns / run_ns AS step_share, steps.until_ns AS finish_ns
FROM stg_path_segments AS segments
JOIN stg_advised_steps AS steps
    ON steps.source_id = segments.source_id AND steps.marker IS NOT DISTINCT FROM segments.marker
    AND steps.step IS NOT DISTINCT FROM segments.step AND start_ns >= from_ns AND start_ns < until_ns;
