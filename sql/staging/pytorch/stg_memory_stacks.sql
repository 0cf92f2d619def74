-- One row per distinct stack of an allocation, with the line and the operator to which it is put down.
-- @needs: stg_allocation_callers, raw_memory_frames
CREATE VIEW stg_memory_stacks AS
WITH traced AS (
    SELECT
        source_id, stack_id, depth, name AS label, if(role = 'operator', name, '') AS operator,
        if(role = 'frame', regexp_extract(name, '^(.*)\(\d+\): ', 1), '') AS file,
        try_cast(regexp_extract(name, '\((\d+)\): ', 1) AS BIGINT) AS line,
        -- The profiler cuts sys.path off a file's name, so a package is known by its name alone.
        regexp_matches(file, '^((torch\w*|transformers|accelerate|deepspeed|(pytorch_)?lightning\w*|megatron|apex|peft'
            || '|diffusers|timm|trl|vllm|sglang|triton|flash_attn|transformer_engine|bitsandbytes|xformers|einops|numpy'
            || '|ray|tqdm|tracemill|concurrent|multiprocessing|asyncio|importlib)/'
            || '|(threading|contextlib|functools|runpy|typing|copy)\.py$)') AS is_package
    FROM (
        SELECT source_id, stack_id, unnest(callers, recursive := true)
        FROM (SELECT source_id, stack_id, any_value(callers) AS callers FROM stg_allocation_callers GROUP BY ALL)
    )
    JOIN stg_span_names USING (name_key)
    WHERE NOT starts_with(name, '<built-in')
),
dumped AS (
    SELECT
        source_id, stack_id, depth, line, false AS is_package,
        if(regexp_matches(frames.file, '\.py$|^<(ipython|stdin|string)'), frames.file, '') AS file,
        regexp_replace(regexp_extract(name, '^at::_ops::\w+|\b\w+Backward\d+'), '^at::_ops', 'aten') AS operator,
        if(operator = '', printf('%s:%d %s', frames.file, line, name), operator) AS label
    FROM raw_memory_frames AS frames
    -- Most C++ frames are the dispatcher's.
    WHERE regexp_matches(frames.file, '\.py$|^<(ipython|stdin|string)')
        OR regexp_matches(name, '^at::_ops::\w+::call|^torch::autograd::generated::\w+Backward\d+::apply')
),
frames AS (
    SELECT
        *, if(file <> '', regexp_extract(file, '[^/\\]*$') || ':' || line, NULL) AS place,
        NOT is_package AND NOT regexp_matches(file,
            '(site|dist)-packages[/\\]|[/\\](lib(64)?/python[\d.]+t?|Lib)[/\\]|torchinductor_'
            -- Inductor names a file by its hash, in whatever cache it is given.
            || '|\bc[a-z2-7]{51}\.py$|^<(frozen|eval_with_key|string)') AS is_own,
        regexp_matches(operator, '^aten::(_?(new_)?empty|resize)') AS only_allocates
    FROM (FROM traced UNION ALL BY NAME FROM dumped)
)
SELECT
    source_id, stack_id, list(label ORDER BY depth DESC) AS stack,
    arg_min(operator, (only_allocates, depth)) FILTER (operator <> '') AS op,
    coalesce(arg_min(place, depth) FILTER (is_own), op, arg_min(place, depth)) AS site
FROM frames
GROUP BY source_id, stack_id;
