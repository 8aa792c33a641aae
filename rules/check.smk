rule check:
    """Give every planned case and check of a suite its verdict."""
    input:
        plan=CALL / "plan.json",
        metrics=CALL / "suites/{suite}/metrics.bin",
    output:
        CALL / "suites/{suite}/checks.json",
    log:
        CALL / "logs/check/{suite}.log",
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
    shell:
        "{params.step} --name={wildcards.suite:q} --output={output:q} -- check {input.plan:q} 2>{log:q}"
