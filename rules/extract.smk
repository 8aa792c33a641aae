rule extract:
    """Read the metrics of a suite's finished cases. The plan says where their records lie."""
    input:
        plan=CALL / "plan.json",
        records=lambda wildcards: expand(
            CALL / "records/{suite}/{case}.json", suite=wildcards.suite, case=call.jobs_of(wildcards.suite)
        ),
    output:
        CALL / "suites/{suite}/metrics.bin",
    log:
        CALL / "logs/extract/{suite}.log",
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
    shell:
        "{params.step} --name={wildcards.suite:q} --output={output:q} -- extract {input.plan:q} 2>{log:q}"
