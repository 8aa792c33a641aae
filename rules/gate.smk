rule gate:
    """The one rule that fails when the build did not pass."""
    input:
        call.inputs("gate"),
    output:
        call.output("gate"),
    log:
        call.path("logs/gate.log"),
    retries: 0
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
    shell:
        "{params.step} gate 2>{log:q}"
