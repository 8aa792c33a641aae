rule report:
    """Write report.html, junit.xml and the summaries."""
    input:
        call.inputs("report"),
    output:
        call.output("report"),
    log:
        call.path("logs/report.log"),
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
    shell:
        "{params.step} report 2>{log:q}"
