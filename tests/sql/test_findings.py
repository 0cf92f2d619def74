import pytest

from builders import SAMPLES, kernel, launch, rows, step, write_trace
from simulated_ranks import write_ranks


def test_each_kind_of_trouble_gets_its_sentence_and_a_healthy_run_none(dumps, load):
    starved = [event for n in range(5) for event in (launch(n, 100 * n), kernel("gemm", 100 * n + 5, 20, n))]
    write_trace(dumps / "starved.json", [step(1, 0, 500), *starved])
    busy = [event for n in range(5) for event in (launch(n, n), kernel("gemm", 100 * n + 5, 99, n))]
    write_trace(dumps / "healthy.json", [step(1, 0, 500), *busy])
    write_trace(dumps / "orphans.json", [*busy, kernel("gemm", 505, 99, 9)])
    write_ranks(dumps / "late", 4, lambda rank, _: 900 * (rank == 3))
    (dumps / "late/0.json").unlink()

    lake = load(dumps, batch=True)

    found = rows(lake, "SELECT run, kind, effect, finding FROM findings")
    assert [row[:3] for row in found] == [
        ("starved", "host_bound", pytest.approx(4 * 75 / 425)),
        ("late", "straggler", pytest.approx(900 / 2000)),
        ("late", "exposed_communication", pytest.approx((1000 + 1000 + 100) / 3 / 2000, rel=1e-3)),
        ("late", "missing_ranks", None),
        ("orphans", "lost_launches", None),
    ]
    assert found[1][3].startswith("Rank 3 makes the others wait")
    assert "1 of 6" in found[4][3]


def test_a_brief_run_prints_the_findings_alone(command):
    done = command("run", SAMPLES / "gloo_2rank", "--brief", "--no-report")

    heading, finding, _evidence, _remedy = done.stdout.strip().splitlines()
    claim = finding.split(": ")[1].split(". ")[0]
    assert (heading[:8], claim, done.stderr) == ("Findings", "Rank 1 makes the others wait", "")


def test_run_prints_the_findings(command):
    done = command("run", "--batch", SAMPLES, "--compare", "distilgpt2_fp32:distilgpt2_fault")

    assert done.returncode == 0
    findings = done.stdout[done.stdout.index("Findings") :]
    assert findings.index("h.3.mlp.c_fc") < findings.index("Rank 1 makes") < findings.index("Rank 2 makes")


def test_a_gpu_run_without_findings_says_so(command):
    for flags in ((), ("--brief",)):
        last_line = command("run", SAMPLES / "cuda_h200", "--no-report", *flags).stdout.splitlines()[-1]
        assert last_line.startswith("cuda_h200: ")
        assert last_line.endswith("Nothing stands out.")
