for name, limit in call.limits.items():
    workflow.register_resource(name, limit)


rule train:
    """Run a case, or a pack of them. It succeeds however they end: outcomes are data."""
    input:
        call.inputs("train"),
    output:
        call.output("train"),
    log:
        call.path("logs/train/{suite}/{case}.log"),
    priority: call.priority
    retries: call.retries
    conda:
        call.conda
    resources:
        ranks=call.ranks,
        serial=call.serial,
    params:
        runner=call.runner,
        job_file=call.job_file,
    shell:
        "exec {params.runner} {params.job_file:q} 2>>{log:q}"
