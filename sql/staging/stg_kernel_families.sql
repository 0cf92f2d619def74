-- One row a name of device work in a run, with its family. The first pattern that fits decides: a convolution is
-- often an implicit GEMM, and an attention kernel may be built with CUTLASS.
CREATE VIEW stg_kernel_families AS
SELECT
    run, name, kind,
    CASE
        WHEN kind <> 'compute' THEN kind
        WHEN regexp_matches(lower(name), 'flash|fmha|attention|attn|sdpa') THEN 'attention'
        WHEN regexp_matches(lower(name), 'batch_?norm|layer_?norm|rms_?norm|group_?norm|instance_?norm|bn_[fb]w|moments|'
            || 'gammabeta') THEN 'normalisation'
        WHEN regexp_matches(lower(name), 'conv([^e]|$)|[wd]grad|fprop|winograd|implicit_gemm|igemm_[fbw]|im2col|col2im|'
            || 'scudnn|nchwtonhwc|nhwctonchw') THEN 'convolution'
        WHEN regexp_matches(lower(name), 'gemm|gemv|matmul|^cijk_|nvjet|splitkreduce|triton_tem_.*mm') THEN 'gemm'
        WHEN regexp_matches(lower(name), 'softmax') THEN 'softmax'
        WHEN regexp_matches(lower(name), 'multi_tensor_apply|adam|sgd') THEN 'optimizer'
        WHEN regexp_matches(lower(name), 'pool') THEN 'pooling'
        WHEN regexp_matches(lower(name), 'embedding|index|gather|scatter|catarray|sort|topk') THEN 'indexing'
        WHEN regexp_matches(lower(name), 'reduce|triton_(red|per)_|scan') THEN 'reduction'
        WHEN regexp_matches(lower(name), 'elementwise|pointwise|triton_poi_|dropout') THEN 'elementwise'
        ELSE 'other'
    END AS family
FROM (SELECT DISTINCT run, name, kind FROM stg_device_work);
