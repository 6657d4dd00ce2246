rule vae:
    input:
        rules.compile.output.task,
        f"{DATA}/train/replay.zarr",
    output:
        directory(f"{DATA}/codes.zarr"),
    log:
        log_of("vae/{domain}"),
    benchmark:
        benchmark_of("vae/{domain}")
    conda:
        ENVIRONMENT
    params:
        script=script("vae"),
        settings=as_json(settings.vae),
    shell:
        "python {params.script:q} {input:q} {output:q} {params.settings:q} > {log:q} 2>&1"


rule posteriors:
    input:
        task=rules.compile.output.task,
        histories=f"{DATA}/{{part}}/histories.zarr",
        codes=lambda wildcards: codes_of(wildcards.domain),
    output:
        directory(f"{DATA}/{{part}}/posteriors.zarr"),
    log:
        log_of("posteriors/{domain}/{part}"),
    benchmark:
        benchmark_of("posteriors/{domain}/{part}")
    conda:
        ENVIRONMENT
    params:
        script=script("posteriors"),
        particles=particles_of,
        codes=lambda wildcards, input: [f"--codes={path}" for path in input.codes],
    shell:
        "python {params.script:q} {input.task:q} {input.histories:q} {output:q} {wildcards.part}"
        " --particles {params.particles} {params.codes:q} > {log:q} 2>&1"


rule responses:
    input:
        rules.compile.output.task,
        rules.posteriors.output,
    output:
        directory(f"{DATA}/{{part}}/profiles.zarr"),
    log:
        log_of("responses/{domain}/{part}"),
    benchmark:
        benchmark_of("responses/{domain}/{part}")
    conda:
        ENVIRONMENT
    threads: 8
    params:
        script=script("responses"),
        settings=as_json(settings.responses),
    shell:
        "python {params.script:q} {input:q} {output:q} {wildcards.part} {params.settings:q}"
        " --threads {threads} > {log:q} 2>&1"


rule pairs:
    input:
        rules.responses.output,
    output:
        directory(f"{DATA}/{{part}}/pairs.zarr"),
    log:
        log_of("pairs/{domain}/{part}"),
    benchmark:
        benchmark_of("pairs/{domain}/{part}")
    conda:
        ENVIRONMENT
    params:
        script=script("pairs"),
        size=lambda w: settings.pairs.groups if w.part == "train" else settings.pairs.heldout,
    shell:
        "python {params.script:q} {input:q} {output:q} {wildcards.part} {params.size} > {log:q} 2>&1"
