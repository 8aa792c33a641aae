rule plan:
    """Freeze the plan, and put a report that says "incomplete" in place."""
    output:
        call.output("plan"),
    log:
        call.path("logs/plan.log"),
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
        draft=lambda wildcards: started(call, workflow),
    shell:
        "{params.step} plan {params.draft:q} 2>{log:q}"


rule prepare:
    """Make data or a conda environment, unless an earlier build did."""
    input:
        call.inputs("prepare"),
    output:
        call.output("prepare"),
    log:
        call.path("logs/prepare/{data}.log"),
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
    shell:
        "{params.step} prepare {wildcards.data:q} 2>{log:q}"
