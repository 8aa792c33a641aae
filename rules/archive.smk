rule archive:
    """Set the build against its history, and add it."""
    input:
        call.inputs("archive"),
    output:
        call.output("archive"),
    log:
        call.path("logs/archive.log"),
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
    shell:
        "{params.step} archive 2>{log:q}"
