"""Write the synthetic runs of `sample_traces/`. They imitate the formats; every figure in them is made up.

python tools/make_synthetic_samples.py sample_traces
"""

import gzip
import json
import random
import sys
from collections import Counter
from pathlib import Path

RANKS, STEPS, LAYERS, SLOW_RANK = 4, 5, 6, 2
LINK_GB_S = 180.0
GRADIENT_ELEMENTS = 12_582_912
# Operator, its input shapes, its kernel, and the kernel's microseconds.
LAYER_OPS = [
    ("aten::layer_norm", [[8, 512, 1024]], "vectorized_layer_norm_kernel<c10::BFloat16>", 45),
    ("aten::addmm", [[3072], [4096, 1024], [1024, 3072]], "ampere_bf16_s16816gemm_bf16_256x128_ldg8_tn", 420),
    ("aten::scaled_dot_product_attention", [[8, 16, 512, 64]] * 3, "flash_fwd_kernel<Flash_fwd_traits<64>>", 260),
    ("aten::gelu", [[8, 512, 4096]], "vectorized_elementwise_kernel<4, GeluFunctor>", 70),
]


class Rank:
    """One process: a host thread that launches, a compute stream and a communication stream. Times are in us."""

    def __init__(self, rank):
        self.rank, self.events, self.host, self.stream = rank, [], 1000.0, 1000.0

    def span(self, category, name, start, length, args=None, stream=None):
        pid, tid = (4000 + self.rank, 4000 + self.rank) if stream is None else (self.rank, stream)
        place = {} if stream is None else {"device": self.rank, "stream": stream}
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
        self.events.append(event | {"ts": round(start, 3), "dur": round(length, 3), "args": place | (args or {})})

    def launch(self, operator, args, call="cudaLaunchKernel"):
        correlation = {"correlation": len(self.events) + 1}
        self.span("cpu_op", operator, self.host, 30, args)
        self.span("cuda_runtime", call, self.host + 15, 8, correlation)
        self.host += 40
        return correlation

    def compute(self, category, name, length, args):
        start = max(self.stream, self.host)
        self.span(category, name, start, length, args, stream=7)
        self.stream = start + length + 1


def all_reduce(ranks, link_free):
    """Each rank's kernel starts when its gradients are ready; all end together, once the last has joined."""
    args = {"Collective name": "allreduce", "In msg nelems": GRADIENT_ELEMENTS, "Out msg nelems": GRADIENT_ELEMENTS}
    args |= {"Group size": RANKS, "dtype": "Float", "In split size": "[]", "Out split size": "[]"}
    args |= {"Process Group Name": "0", "Process Group Ranks": str(list(range(RANKS)))}
    correlations = [rank.launch("record_param_comms", args) for rank in ranks]
    starts = [max(rank.stream, rank.host, link_free) for rank in ranks]
    end = max(starts) + GRADIENT_ELEMENTS * 4 * 2 * (RANKS - 1) / RANKS / LINK_GB_S / 1000
    for rank, start, correlation in zip(ranks, starts, correlations, strict=True):
        name = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
        rank.span("kernel", name, start, end - start, args | correlation, stream=20)
    return end + 1


def write_nccl_run(folder):
    noise = random.Random(0)
    ranks, link_free = [Rank(rank) for rank in range(RANKS)], 0.0
    for step in range(STEPS):
        starts = [rank.host for rank in ranks]
        for rank in ranks:
            args = rank.launch("aten::copy_", {}, "cudaMemcpyAsync") | {"bytes": 8_388_608}
            rank.compute("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 350, args)
        for _ in range(LAYERS):
            for rank in ranks:
                for operator, shapes, kernel, length in LAYER_OPS:
                    args = rank.launch(operator, {"Input Dims": shapes, "Input type": ["c10::BFloat16"] * len(shapes)})
                    slowdown = noise.uniform(0.98, 1.02) * (1.25 if rank.rank == SLOW_RANK else 1)
                    rank.compute("kernel", kernel, length * slowdown, args)
            link_free = all_reduce(ranks, link_free)
        for rank, start in zip(ranks, starts, strict=True):
            rank.stream = max(rank.stream, link_free)
            rank.compute("kernel", "multi_tensor_apply_kernel<FusedAdam>", 600, rank.launch("aten::_fused_adam_", {}))
            rank.span("cuda_runtime", "cudaStreamSynchronize", rank.host, rank.stream - rank.host)
            rank.host = rank.stream + 20
            rank.span("user_annotation", f"ProfilerStep#{step + 1}", start, rank.host - 5 - start)
    group = {"pg_name": "0", "backend_config": "cuda:nccl", "pg_size": RANKS, "ranks": list(range(RANKS))}
    folder.mkdir(parents=True, exist_ok=True)
    for rank in ranks:
        info = {"backend": "nccl", "rank": rank.rank, "world_size": RANKS, "pg_config": [group]}
        trace = {"schemaVersion": 1, "synthetic": True, "distributedInfo": info, "traceEvents": rank.events}
        (folder / f"rank{rank.rank}.json.gz").write_bytes(gzip.compress(json.dumps(trace).encode(), mtime=0))


CAPTURED_SIZES = (8, 32)
# Operator, its kernel, the width of its weight, and the kernel's microseconds: fixed, and for each token.
DECODE_OPS = [
    ("vllm::rms_norm", "rms_norm_kernel", None, 6, 0.1),
    ("aten::mm", "Cijk_Alik_Bljk_BBS_BH_MT16x16x256", 6144, 40, 0.2),
    ("vllm::unified_attention", "paged_attention_ll4mi_QKV_kernel", None, 20, 4),
    ("aten::mm", "Cijk_Alik_Bljk_BBS_BH_MT32x32x128", 28672, 150, 0.6),
] * 8


def write_serving_run(folder):
    """A vLLM server on ROCm: the capture of its graphs, and decode steps of 6 and of 32 requests that replay them."""
    capture, server = Rank(0), Rank(0)
    for size in CAPTURED_SIZES:
        start = capture.host
        capture.span("cuda_runtime", "hipStreamBeginCapture", start + 1, 1, {"correlation": len(capture.events) + 1})
        capture.host += 10
        for operator, kernel, width, *_ in DECODE_OPS:
            shapes = [[size, 4096], [4096, width]] if width else [[size, 4096]]
            capture.launch(operator, {"Input Dims": shapes, "Input type": ["c10::BFloat16"] * len(shapes)})
            capture.events[-1]["name"] = "hipLaunchKernel"
            capture.events[-1]["args"]["kernel"] = kernel
        capture.span("cuda_runtime", "hipStreamEndCapture", capture.host, 1, {"correlation": len(capture.events) + 1})
        capture.host += 10
        capture.span("user_annotation", f"capture_{size}_FULL", start, capture.host - 5 - start)
    server.host = server.stream = 1e6
    for requests in [6] * 8 + [32] * 8:
        start, link = server.host, {"correlation": len(server.events) + 1}
        server.span("cuda_runtime", "hipGraphLaunch", start + 20, 30, link)
        server.host += 60
        tokens = min(size for size in CAPTURED_SIZES if size >= requests)
        for _, kernel, _, fixed, per_token in DECODE_OPS:
            server.compute("kernel", kernel, fixed + per_token * tokens, link)
        name = f"execute_context_0(0)_generation_{requests}({requests})"
        server.span("user_annotation", name, start, 55)
        server.span("cuda_runtime", "hipStreamSynchronize", server.host, server.stream - server.host)
        server.host = server.stream + 100
    (folder / "capture_traces").mkdir(parents=True, exist_ok=True)
    for name, rank in (("capture_traces/graph_capture_rank_0", capture), ("rank0", server)):
        info = {"rank": 0, "world_size": 1}
        trace = {"schemaVersion": 1, "synthetic": True, "distributedInfo": info, "traceEvents": rank.events}
        (folder / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(trace).encode(), mtime=0))


# QNN op, its type, its HTP op, the threads that it runs on, cycles a tile, DRAM bytes read and written a tile.
NPU_OPS = [
    ("Input", "Input", "q::*InputSlice", [256], 2_100, 37_632, 0),
    ("stem_conv", "Conv2d", "q::ConvLayer_s1.opt", [256], 21_000, 9_408, 0),
    ("stem_pool", "PoolMax2d", "q::MaxPool", [512, 513], 9_500, 0, 0),
    ("block1_conv", "Conv2d", "q::ConvLayer_s1.opt", [256], 33_000, 147_456, 0),
    ("block1_add", "ElementWiseAdd", "q::addsub_op", [512, 513], 6_200, 0, 0),
    ("head_fc", "FullyConnected", "q::ConvLayer_s1.opt", [256], 7_400, 128_000, 0),
    ("Output", "Output", "q::*OutputSlice", [256], 900, 0, 1_000),
]


def write_optrace(folder):
    events, changes, now = [], Counter(), 0
    labels = [{"ph": "M", "pid": 0, "name": "process_name", "args": {"name": "Core 0 Overview"}}]
    for pid, (op, op_type, htp_op, threads, cycles, read, written) in enumerate(NPU_OPS, 2):
        owner = {"Input": 2, "Output": 3}.get(op, 16 + pid)
        args = {"name": f"QNN::{op}", "opid": f"{owner:#018x}"}
        labels.append({"ph": "M", "pid": pid, "name": "process_name", "args": args})
        for tile in range(4):
            for thread in threads:
                args = {"ID": f"{(0x1000 + pid * 8 + tile) << 32 | owner:#018x}", "HTP Op Type": htp_op}
                flag = "dma" if op_type in ("Input", "Output") else "uses_hmx" if thread == 256 else "uses_hvx"
                args |= {"Flags": [flag], "QNN Op Type": op_type, "QNN Op Name": op}
                event = {"name": htp_op, "ph": "X", "tid": thread, "ts": now, "dur": cycles, "args": args}
                events += [event | {"pid": 0}, event | {"pid": pid}]
                traffic = {"DRAM read": read, "DRAM write": written, "VTCM read": 65_536, "VTCM write": 65_536}
                for counter, size in traffic.items():
                    changes[counter, now] += size
                    changes[counter, now + cycles] -= size
            now += cycles + 40
    levels = Counter()
    for (counter, cycle), change in sorted(changes.items()):
        levels[counter] += change
        events.append({"name": counter, "ph": "C", "tid": 0, "pid": 0, "ts": cycle, "args": {"": levels[counter]}})
    header = {"version": {"major": 1, "minor": 1, "patch": 0}, "artifact_type": "OP_TRACE", "synthetic": True}
    lines = ",\n".join(map(json.dumps, events + labels))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "optrace.json").write_text(f'{{"header": {json.dumps(header)},\n"traceEvents": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    write_nccl_run(Path(sys.argv[1]) / "synthetic_nccl_4rank")
    write_serving_run(Path(sys.argv[1]) / "synthetic_serving")
    write_optrace(Path(sys.argv[1]) / "synthetic_optrace")
