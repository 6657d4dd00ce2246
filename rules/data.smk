rule compile:
    input:
        lambda wildcards: task_file(wildcards.domain),
    output:
        task=directory(f"{DATA}/task.zarr"),
        worlds=directory(f"{DATA}/worlds.zarr"),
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
        **asks("compile"),
    params:
        script=script(lambda domain: "compile" if domain in DOMAINS else "compile_own"),
        task=task_of,
        sizes=sizes_to_estimate,
        shown=shown_if_own,
    shell:
        "python {params.script:q} {wildcards.domain:q} {output:q} {params.task:q} {params.sizes}"
        " 2>&1 | tee {log:q} {params.shown}"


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
        **asks("replay"),
    params:
        script=script("replay"),
        arguments=[settings.data_seed, as_json(settings.replay)],
    shell:
        "python {params.script:q} {input:q} {output:q} {wildcards.part} {params.arguments:q}"
        " > {log:q} 2>&1"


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
        **asks("histories"),
    params:
        script=script("histories"),
        arguments=[settings.data_seed, as_json(settings.histories)],
    shell:
        "python {params.script:q} {input:q} {output:q} {params.arguments:q} > {log:q} 2>&1"
