# The benchmark on RecurrentPPO: each method's tuning runs, and then its reported seeds.

from qpwm.study.recurrent.layout import tuning_files

AGENT = "agents/{task}/{steps}/{method}"


wildcard_constraints:
    task="[a-z-]+",
    steps=r"\d+",
    method="[a-z-]+",


rule tune_agent:
    output:
        f"{RESULTS}/{AGENT}/{{rate}}_{{entropy}}_{{seed}}.parquet",
    log:
        log_of(f"{AGENT}/{{rate}}_{{entropy}}_{{seed}}"),
    benchmark:
        benchmark_of(f"{AGENT}/{{rate}}_{{entropy}}_{{seed}}")
    conda:
        ENVIRONMENT
    resources:
        **asks(f"{AGENT}/{{rate}}_{{entropy}}_{{seed}}"),
    params:
        script=script("agent"),
    shell:
        "python {params.script:q} {output:q} {wildcards.task} {wildcards.method} {wildcards.steps}"
        " {wildcards.seed} --candidate {wildcards.rate} {wildcards.entropy} > {log:q} 2>&1"


rule train_agent:
    input:
        lambda w: in_results(tuning_files(settings.agents, w.task, w.method)),
    output:
        f"{RESULTS}/{AGENT}/{{seed}}.parquet",
    log:
        log_of(f"{AGENT}/{{seed}}"),
    benchmark:
        benchmark_of(f"{AGENT}/{{seed}}")
    conda:
        ENVIRONMENT
    resources:
        **asks(f"{AGENT}/{{seed}}"),
    params:
        script=script("agent"),
    shell:
        "python {params.script:q} {output:q} {wildcards.task} {wildcards.method} {wildcards.steps}"
        " {wildcards.seed} {input:q} > {log:q} 2>&1"
