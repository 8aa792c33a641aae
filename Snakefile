from pathlib import Path

from traingate.workflow.call import open_call
from traingate.workflow.hooks import on_start, started

call = open_call(config, workflow.is_main_process)
CALL = Path(call.folder)  # RESULTS/BUILD/calls/ID


include: "rules/plan.smk"
include: "rules/train.smk"
include: "rules/extract.smk"
include: "rules/check.smk"
include: "rules/archive.smk"
include: "rules/report.smk"
include: "rules/gate.smk"


rule all:
    default_target: True
    input:
        rules.gate.output,


onstart:
    on_start(call, workflow)


onerror:
    call.salvage()
