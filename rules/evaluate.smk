# Episodes played by trained models, and by the reference policies.


rule evaluate:
    input:
        rules.compile.output.task,
        splits_file,
        f"{DATA}/validation/replay.zarr",
        f"{DATA}/heldout/histories.zarr",
        f"{DATA}/heldout/pairs.zarr",
        snapshots=f"{RESULTS}/{RUN}/{{seed}}/snapshots.safetensors",
        model=f"{RESULTS}/{RUN}/{{seed}}/model.safetensors",
    output:
        multiext(
            f"{RESULTS}/{RUN}/{{seed}}/",
            "episodes.parquet",
            "diagnostics.parquet",
            "geometry.parquet",
            "settings.json",
        ),
    log:
        log_of(f"evaluate/{RUN}/{{seed}}"),
    benchmark:
        benchmark_of(f"evaluate/{RUN}/{{seed}}")
    wildcard_constraints:
        series=rf"{layout.TERMINAL}|kl-[^/]+",
    conda:
        ENVIRONMENT
    threads: settings.compute.threads
    resources:
        **asks(f"evaluate/{RUN}/{{seed}}"),
        models=1,
    params:
        script=script("evaluate"),
        data=data_folder,
        run=subpath(input.snapshots, parent=True),
        arguments=[as_json(settings.planner), settings.evaluation.episodes],
        splits=split_options,
        device=settings.compute.device,
    shell:
        "python {params.script:q} {params.data:q} {params.run:q} {params.arguments:q}"
        " {params.splits} --device {params.device} --threads {threads} > {log:q} 2>&1"


# A sweep reads no held-out history, so that none can reach the selection or make it run again.
rule validate:
    input:
        splits=rules.compile.output.splits,
        snapshots=f"{RESULTS}/{RUN}/{{seed}}/snapshots.safetensors",
        model=f"{RESULTS}/{RUN}/{{seed}}/model.safetensors",
    output:
        f"{RESULTS}/{RUN}/{{seed}}/episodes.parquet",
    log:
        log_of(f"evaluate/{RUN}/{{seed}}"),
    benchmark:
        benchmark_of(f"evaluate/{RUN}/{{seed}}")
    wildcard_constraints:
        series=layout.SWEEP,
    group:
        None if uses_gpu(settings, "evaluate") else "validation"
    conda:
        ENVIRONMENT
    threads: settings.compute.threads
    resources:
        **asks(f"evaluate/{RUN}/{{seed}}"),
        models=1,
    params:
        script=script("validate"),
        run=subpath(input.model, parent=True),
        arguments=[as_json(settings.planner), settings.evaluation.episodes],
        by=settings.selection.by,
        device=settings.compute.device,
    shell:
        "python {params.script:q} {input.splits:q} {params.run:q} {params.arguments:q}"
        " --by {params.by} --device {params.device} --threads {threads} > {log:q} 2>&1"


rule reference_policies:
    input:
        splits_file,
    output:
        f"{RESULTS}/yardsticks/{{domain}}/{{seed}}/yardsticks.parquet",
    log:
        log_of("yardsticks/{domain}/{seed}"),
    benchmark:
        benchmark_of("yardsticks/{domain}/{seed}")
    group:
        "references"
    conda:
        ENVIRONMENT
    resources:
        **asks("yardsticks/{domain}/{seed}"),
    params:
        script=script("reference_policies"),
        arguments=[
            settings.evaluation.episodes,
            settings.training.discount,
            as_json(settings.planner),
            as_json(settings.replay),
        ],
    shell:
        "python {params.script:q} {input:q} {output:q} {wildcards.seed} {params.arguments:q}"
        " > {log:q} 2>&1"
