# One rule per stack of seeds. The checkpoint is no output: Snakemake deletes those before a rerun.
for stack in layout.stacks(settings):
    label = "_".join(map(str, stack))

    rule:
        name:
            f"train_{label}"
        input:
            rules.compile.output.task,
            f"{DATA}/train/replay.zarr",
            supervision_of,
        output:
            models=[f"{RESULTS}/{RUN}/{seed}/model.safetensors" for seed in stack],
            snapshots=[f"{RESULTS}/{RUN}/{seed}/snapshots.safetensors" for seed in stack],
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
            models=1,
        params:
            script=script("train"),
            data=data_folder,
            recipe=recipe_of,
            runs=lambda wildcards, output: [str(Path(model).parent) for model in output.models],
            compute=training_options,
        shell:
            "python {params.script:q} {params.data:q} {wildcards.condition} {params.recipe:q}"
            " {params.runs:q} {params.compute} 2>&1 | tee {log:q} >&2"
