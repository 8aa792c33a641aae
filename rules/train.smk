for name, limit in call.limits.items():
    workflow.register_resource(name, limit)


rule train:
    """Run a case, or a pack of them. It succeeds however they end: outcomes are data."""
    input:
        plan=CALL / "plan.json",
        data=lambda wildcards: expand(CALL / "prepared/{data}.json", data=call.data_of(wildcards)),
    output:
        CALL / "records/{suite}/{case}.json",
    log:
        CALL / "logs/train/{suite}/{case}.log",
    priority: call.priority
    retries: call.retries
    conda:
        call.conda
    resources:
        ranks=call.ranks,
        serial=call.serial,
    params:
        runner=call.runner,
        job_file=str(CALL / "jobs/{suite}/{case}.json"),  # written with the plan
    shell:
        "exec {params.runner} {params.job_file:q} 2>>{log:q}"
