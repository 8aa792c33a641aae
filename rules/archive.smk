rule archive:
    """Set the build against its history, and add it."""
    input:
        plan=CALL / "plan.json",
        checks=expand(CALL / "suites/{suite}/checks.json", suite=call.suites),
    output:
        CALL / "summary.json",
    log:
        CALL / "logs/archive.log",
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
    shell:
        "{params.step} --output={output:q} -- archive {input.plan:q} {input.checks:q} 2>{log:q}"
