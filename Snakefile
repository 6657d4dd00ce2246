# The study's workflow. docs/workflow.md lists its main targets.

from snakemake.utils import min_version

min_version("9.27")


report: "workflow/report/workflow.rst"


include: "rules/common.smk"
include: "rules/inputs.smk"
include: "rules/running.smk"
include: "rules/data.smk"
include: "rules/responses.smk"
include: "rules/train.smk"
include: "rules/evaluate.smk"
include: "rules/audit.smk"
include: "rules/agents.smk"
include: "rules/report.smk"


rule all:
    default_target: True
    input:
        outputs_of(ALL_TARGETS),


rule quickstart:
    input:
        outputs_of(targets.QUICKSTART, "quickstart/"),


onstart:
    begin()


onerror:
    explain_failure()


onsuccess:
    if DISPLAY:
        DISPLAY.unfinished = False
    else:
        print(
            f"Results are in {RESULTS}; the quickstart keeps its own in {RESULTS}/quickstart."
        )
