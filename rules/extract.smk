rule extract:
    """Read the metrics of a suite's finished cases."""
    input:
        call.inputs("extract"),
    output:
        call.output("extract"),
    log:
        call.path("logs/extract/{suite}.log"),
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
    shell:
        "{params.step} extract {wildcards.suite:q} 2>{log:q}"
