rule gate:
    """The one rule that fails when the build did not pass."""
    input:
        summary=CALL / "summary.json",
        report=CALL / "report.html",
    output:
        CALL / "passed",
    log:
        CALL / "logs/gate.log",
    retries: 0
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
    shell:
        "{params.step} --output={output:q} -- gate {input.summary:q} 2>{log:q}"
