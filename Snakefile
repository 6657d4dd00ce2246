# The study's workflow. docs/workflow.md lists its targets and outputs.

from snakemake.utils import min_version

min_version("9.0")


include: "rules/common.smk"
include: "rules/data.smk"
include: "rules/responses.smk"
include: "rules/train.smk"
include: "rules/evaluate.smk"
include: "rules/report.smk"


rule all:
    default_target: True
    input:
        [f"{RESULTS}/{file}" for name in REPORTS for file in report_files(name)],


rule quickstart:
    input:
        [f"{RESULTS}/quickstart/{file}" for name in QUICKSTART for file in report_files(name)],


onsuccess:
    print(f"Results are in {RESULTS}; the quickstart keeps its own in {RESULTS}/quickstart.")
