rule report:
    """Write report.html, junit.xml and the summaries."""
    input:
        plan=CALL / "plan.json",
        summary=CALL / "summary.json",
    output:
        CALL / "report.html",
    log:
        CALL / "logs/report.log",
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
    shell:
        "{params.step} --output={output:q} -- report {input.plan:q} {input.summary:q} 2>{log:q}"
