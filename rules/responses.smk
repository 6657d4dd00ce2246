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
    group:
        "data"
    conda:
        ENVIRONMENT
    resources:
        **asks("vae"),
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
    group:
        "data"
    conda:
        ENVIRONMENT
    resources:
        **asks("posteriors"),
    params:
        script=script("posteriors"),
        particles=particles_of,
        codes=lambda wildcards, input: [f"--codes={path}" for path in input.codes],
        shown=shown_if_own,
    shell:
        "python {params.script:q} {input.task:q} {input.histories:q} {output:q} {wildcards.part}"
        " --particles {params.particles} {params.codes:q} 2>&1 | tee {log:q} {params.shown}"


# Each shard is a store of its own, so that no two jobs ever write to one.
SHARDED = settings.shards > 1
SHARD = f"{{shard}}-of-{settings.shards}"
BUILD = f"responses/{{domain}}/{{part}}/{SHARD}" if SHARDED else "responses/{domain}/{part}"
PROFILES = f"{DATA}/{{part}}/profiles.zarr"


rule responses:
    input:
        rules.compile.output.task,
        rules.posteriors.output,
    output:
        temp(directory(f"{DATA}/{{part}}/shards/{SHARD}.zarr")) if SHARDED else directory(PROFILES),
    log:
        log_of(BUILD),
    benchmark:
        benchmark_of(BUILD)
    group:
        None if SHARDED else "profiles"
    conda:
        ENVIRONMENT
    threads: 1 if SHARDED else 8
    resources:
        **asks("responses"),
    params:
        script=script("responses"),
        settings=as_json(settings.responses),
        shard=lambda wildcards: f"--shard {wildcards.get('shard', 0)} --shards {settings.shards}",
    shell:
        "python {params.script:q} {input:q} {output:q} {wildcards.part} {params.settings:q}"
        " {params.shard} --threads {threads} > {log:q} 2>&1"


if SHARDED:

    rule join_shards:
        input:
            task=rules.compile.output.task,
            shards=expand(rules.responses.output, shard=range(settings.shards), allow_missing=True),
        output:
            directory(PROFILES),
        log:
            log_of("responses/{domain}/{part}"),
        benchmark:
            benchmark_of("responses/{domain}/{part}")
        group:
            "profiles"
        conda:
            ENVIRONMENT
        resources:
            **asks("responses"),
        params:
            script=script("join_shards"),
        shell:
            "python {params.script:q} {input.task:q} {output:q} {input.shards:q} > {log:q} 2>&1"


rule pairs:
    input:
        PROFILES,
    output:
        directory(f"{DATA}/{{part}}/pairs.zarr"),
    log:
        log_of("pairs/{domain}/{part}"),
    benchmark:
        benchmark_of("pairs/{domain}/{part}")
    group:
        "profiles"
    conda:
        ENVIRONMENT
    resources:
        **asks("pairs"),
    params:
        script=script("pairs"),
        size=lambda w: settings.pairs.groups if w.part == "train" else settings.pairs.heldout,
    shell:
        "python {params.script:q} {input:q} {output:q} {wildcards.part} {params.size} > {log:q} 2>&1"


rule export:
    input:
        rules.compile.output.task,
        [f"{DATA}/{{part}}/{store}.zarr" for store in EXPORTED],
    output:
        f"{RESULTS}/{layout.export_file('{domain}', '{part}')}",
    log:
        log_of("export/{domain}/{part}"),
    benchmark:
        benchmark_of("export/{domain}/{part}")
    conda:
        ENVIRONMENT
    resources:
        **asks("export"),
    params:
        script=script("export"),
        groups=settings.pairs.groups,
    shell:
        "python {params.script:q} {input:q} {output:q} {params.groups} > {log:q} 2>&1"


for target, part in EXPORTS.items():

    rule:
        name:
            target
        input:
            [f"{RESULTS}/{layout.export_file(domain, part)}" for domain in settings.domains],
