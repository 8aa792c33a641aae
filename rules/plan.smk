rule plan:
    """Freeze the plan, and put a report that says "incomplete" in place."""
    output:
        CALL / "plan.json",
    log:
        CALL / "logs/plan.log",
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
        draft=lambda wildcards: started(call, workflow),
    shell:
        "{params.step} --output={output:q} -- plan {params.draft:q} 2>{log:q}"


rule prepare:
    """Make data or a conda environment, unless an earlier build did."""
    input:
        plan=CALL / "plan.json",
    output:
        CALL / "prepared/{data}.json",
    log:
        CALL / "logs/prepare/{data}.log",
    localrule: True
    conda:
        call.conda
    params:
        step=call.step,
    shell:
        "{params.step} --name={wildcards.data:q} --output={output:q} -- prepare {input:q} 2>{log:q}"
