# Each domain's task, its offline episodes and its histories.


rule compile:
    input:
        task_files,
    output:
        task=directory(f"{DATA}/task.zarr"),
        splits=directory(f"{DATA}/worlds.zarr"),
    log:
        log_of("compile/{domain}"),
    benchmark:
        benchmark_of("compile/{domain}")
    priority: 2  # so that a domain that cannot be built fails at once
    group:
        "data"
    conda:
        ENVIRONMENT
    resources:
        **asks("compile/{domain}"),
    params:
        command=compile_command,
        shown=shown_if_custom,
    shell:
        "python {params.command:q} {output:q} 2>&1 | tee {log:q} {params.shown}"


rule held_out_splits:
    input:
        rules.compile.output.splits,
    output:
        directory(f"{DATA}/splits.zarr"),
    log:
        log_of("splits/{domain}"),
    benchmark:
        benchmark_of("splits/{domain}")
    priority: 2
    conda:
        ENVIRONMENT
    resources:
        **asks("splits/{domain}"),
    params:
        script=script("held_out_splits"),
        task=lambda wildcards: as_json(settings.tasks[wildcards.domain]),
    shell:
        "python {params.script:q} {input:q} {output:q} {params.task:q} > {log:q} 2>&1"


rule replay:
    input:
        rules.compile.output.task,
    output:
        directory(f"{DATA}/{{part}}/replay.zarr"),
    log:
        log_of("replay/{domain}/{part}"),
    benchmark:
        benchmark_of("replay/{domain}/{part}")
    group:
        "data"
    conda:
        ENVIRONMENT
    resources:
        **asks("replay/{domain}/{part}"),
    params:
        script=script("replay"),
        arguments=[settings.data_seed, as_json(settings.replay)],
        policy=policy_option,
    shell:
        "python {params.script:q} {input:q} {output:q} {wildcards.part} {params.arguments:q}"
        " {params.policy:q} > {log:q} 2>&1"


rule histories:
    input:
        rules.compile.output.task,
    output:
        directory(f"{DATA}/train/histories.zarr"),
        directory(f"{DATA}/heldout/histories.zarr"),
        origins=directory(f"{DATA}/origins.zarr"),
    log:
        log_of("histories/{domain}"),
    benchmark:
        benchmark_of("histories/{domain}")
    group:
        "data"
    conda:
        ENVIRONMENT
    resources:
        **asks("histories/{domain}"),
    params:
        script=script("histories"),
        arguments=[settings.data_seed, as_json(settings.histories)],
    shell:
        "python {params.script:q} {input:q} {output:q} {params.arguments:q} > {log:q} 2>&1"
