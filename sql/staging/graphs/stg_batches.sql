-- One row per name of a serving engine's step, with the figures that it gives. What it lacks is NULL.
CREATE VIEW stg_batches AS
WITH written AS (
    SELECT
        name_key, serving_marker AS phase,
        -- In turn: vLLM, SGLang, TensorRT-LLM, and older vLLM, which cannot tell a prompt's later chunks from decoding.
        [try_cast(figure AS INTEGER)::BIGINT FOR figure IN [
            regexp_extract(name, '(?:_context_|\bbs=|^execute_new_)(\d+)', 1)
                || regexp_extract(name, '(\d+) ctx reqs', 1),
            regexp_extract(name, '(?:_generation_|_cached_)(\d+)', 1) || regexp_extract(name, '(\d+) gen reqs', 1),
            regexp_extract(name, '(?:_context_\d+\((?:sq)?|\b(?:toks|c_sq)=)(\d+)[s) \]]', 1)
                || regexp_extract(name, '(\d+) ctx tokens', 1),
            regexp_extract(name, '(?:_generation_\d+\((?:sq)?|\bg_sq=)(\d+)[s) \]]', 1)
                || regexp_extract(name, '(\d+) gen reqs', 1),
            regexp_extract(name, '(?:_context_\d+\(sq\d+sk|\bc_sk=)(\d+)', 1),
            regexp_extract(name, '(?:_generation_\d+\(sq\d+sk|\bg_sk=)(\d+)', 1)
        ]] AS figures,
        starts_with(name, 'execute_new_') AS hides_chunks
    FROM stg_span_names
    WHERE serving_marker IS NOT NULL
)
SELECT
    name_key,
    figures[1] + coalesce(figures[2], 0) AS requests,
    coalesce(figures[3], CASE WHEN phase IN ('decode', 'idle', 'verify') AND NOT hides_chunks THEN 0 END)
        AS prefill_tokens,
    coalesce(figures[4], CASE
        WHEN phase IN ('prefill', 'idle') THEN 0
        WHEN starts_with(phase, 'decode') AND figures[2] IS NULL THEN figures[1]
    END) AS decode_tokens,
    coalesce(figures[5] + figures[6], CASE phase WHEN 'prefill' THEN figures[5] WHEN 'decode' THEN figures[6] END)
        AS context_tokens,
    prefill_tokens + decode_tokens AS tokens,
    printf('%,d request%s', requests, if(requests = 1, '', 's'))
        || coalesce(printf(', %,d tokens', nullif(tokens, requests)), '') AS batch
FROM written;
