"""The last lines of `run`."""

from builders import step, write_trace
from tracemill import Finding
from tracemill.cli.ending import print_findings


def test_a_runs_third_finding_waits_for_the_other_runs_worst(capsys):
    many = [
        Finding(
            "a", "kind", 0.5, "", 1e6, 0.5, f"Claim {n}.", "Evidence.", "Remedy.", saving_text="1 ms per step (50%)"
        )
        for n in range(10)
    ]

    print_findings([*many, Finding("b", "kind", None, "", None, None, "Minor.")], ["a", "b", "c"])

    beneath = ["   Evidence.", "   Fix: Remedy."]
    assert capsys.readouterr().out.splitlines()[1:] == [
        "1. a: Claim 0. Predicted gain: 1 ms per step (50%).",
        *beneath,
        "2. a: Claim 1. Predicted gain: 1 ms per step (50%).",
        *beneath,
        "3. b: Minor.",
        *(f"{n + 2}. a: Claim {n}. Gain: 50%." for n in range(2, 7)),
        f"{11 - 3 - 5} more findings: `tracemill show findings` lists them all.",
        "No findings in 1 run: c.",
    ]


def test_a_healthy_run_ends_with_its_headline_and_a_failure_is_recalled(command, dumps):
    write_trace(dumps / "a.json", [step(number, number * 2500, 2500) for number in range(3)])

    done = command("run", dumps, "--compare", "dumps:dumps", "--no-report")

    assert done.stdout.splitlines()[-1] == "dumps: 2.5 ms per step. Nothing stands out."
    assert done.stderr.splitlines()[-1] == "1 comparison could not be made; see above."
