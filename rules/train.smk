# Training, and the sweep's choice of each method's coefficient.


# One rule per stack of seeds. The checkpoint is no output: Snakemake deletes those before a rerun.
# The traps make the shell and tee wait while a job that was told to stop saves its checkpoint.
for stack in STACKS:
    label = "_".join(map(str, stack))

    rule:
        name:
            f"train_{label}"
        input:
            training_data,
            custom_code,
            selection=selection_input(stack),
        output:
            models=[f"{RESULTS}/{RUN}/{seed}/model.safetensors" for seed in stack],
            snapshots=[f"{RESULTS}/{RUN}/{seed}/snapshots.safetensors" for seed in stack],
            heads=[f"{RESULTS}/{RUN}/{seed}/head.safetensors" for seed in stack],
            losses=[f"{RESULTS}/{RUN}/{seed}/losses.parquet" for seed in stack],
        log:
            log_of(f"train/{RUN}/{label}"),
        benchmark:
            benchmark_of(f"train/{RUN}/{label}")
        priority: 1
        conda:
            ENVIRONMENT
        threads: settings.compute.threads
        resources:
            **asks(f"train/{RUN}/{label}"),
            models=1,
        params:
            script=script("train"),
            data=data_folder,
            config=training_json,
            runs=lambda wildcards, output: [str(Path(model).parent) for model in output.models],
            selection=lambda wildcards, input: [f"--selection={file}" for file in input.selection],
            device=settings.compute.device,
            seconds=settings.compute.checkpoint_seconds,
        shell:
            "trap : TERM INT;"
            " python {params.script:q} {params.data:q} {wildcards.condition} {params.config:q}"
            " {params.runs:q} {params.selection:q} --device {params.device} --threads {threads}"
            " --checkpoint-seconds {params.seconds}"
            " 2>&1 | (trap '' TERM INT; tee {log:q} >&2)"


checkpoint select:
    input:
        sweep_episodes,
    output:
        f"{RESULTS}/selection/{{condition}}.parquet",
    log:
        log_of("select/{condition}"),
    benchmark:
        benchmark_of("select/{condition}")
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    params:
        script=script("selection"),
    shell:
        "python {params.script:q} {output:q} {input:q} > {log:q} 2>&1"


checkpoint select_round:
    input:
        sweep_episodes,
    output:
        f"{RESULTS}/selection/rounds/{{condition}}/{{round}}.parquet",
    log:
        log_of("select/{condition}/{round}"),
    benchmark:
        benchmark_of("select/{condition}/{round}")
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    params:
        script=script("selection"),
    shell:
        "python {params.script:q} {output:q} {input:q} > {log:q} 2>&1"
