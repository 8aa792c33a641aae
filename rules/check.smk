rule check:
    """Give every planned case and check of a suite its verdict."""
    input:
        call.inputs("check"),
    output:
        call.output("check"),
    log:
        call.path("logs/check/{suite}.log"),
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
    shell:
        "{params.step} check {wildcards.suite:q} 2>{log:q}"
