# From histories to beliefs, to their responses to the tests, and to the distances between those.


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
        **asks("vae/{domain}"),
    params:
        script=script("vae"),
        settings=as_json(settings.vae),
    shell:
        "python {params.script:q} {input:q} {output:q} {params.settings:q} > {log:q} 2>&1"


rule posteriors:
    input:
        task=rules.compile.output.task,
        histories=f"{DATA}/{{part}}/histories.zarr",
        codes=lambda wildcards: store_files(wildcards.domain, codes(wildcards.domain)),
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
        **asks("posteriors/{domain}/{part}"),
    params:
        script=script("posteriors"),
        particles=particles_of,
        codes=lambda wildcards, input: [f"--codes={path}" for path in input.codes],
        shown=shown_if_custom,
    shell:
        "python {params.script:q} {input.task:q} {input.histories:q} {output:q} {wildcards.part}"
        " --particles {params.particles} {params.codes:q} 2>&1 | tee {log:q} {params.shown}"


PROFILES = f"{DATA}/{{part}}/profiles.zarr"
SHARD = "{part}/shards/{shard}-of-{shards}.zarr"


# With one shard this rule builds the profiles. With more, `join_shards` does.
rule responses:
    input:
        rules.compile.output.task,
        rules.posteriors.output,
    output:
        directory(PROFILES),
    log:
        log_of("responses/{domain}/{part}"),
    benchmark:
        benchmark_of("responses/{domain}/{part}")
    wildcard_constraints:
        domain=one_of(DOMAINS if settings.shards == 1 else []),
    group:
        "profiles"
    conda:
        ENVIRONMENT
    threads: settings.compute.threads
    resources:
        **asks("responses/{domain}/{part}"),
    params:
        script=script("responses"),
        settings=as_json(settings.responses),
        shard=lambda w: f"--shard {w.get('shard', 0)} --shards {w.get('shards', 1)}",
    shell:
        "python {params.script:q} {input:q} {output:q} {wildcards.part} {params.settings:q}"
        " {params.shard} --threads {threads} > {log:q} 2>&1"


# Each shard is a store of its own, so that no two jobs ever write to one.
use rule responses as response_shard with:
    output:
        temp(directory(f"{DATA}/{SHARD}")),
    log:
        log_of("responses/{domain}/{part}/{shard}-of-{shards}"),
    benchmark:
        benchmark_of("responses/{domain}/{part}/{shard}-of-{shards}")
    wildcard_constraints:
        domain=one_of(DOMAINS),
    group:
        None
    resources:
        **asks("responses/{domain}/{part}/{shard}-of-{shards}"),


rule join_shards:
    input:
        task=rules.compile.output.task,
        shards=lambda w: expand(
            f"{DATA}/{SHARD}", shard=range(settings.shards), shards=settings.shards, **w
        ),
    output:
        directory(PROFILES),
    log:
        log_of("responses/{domain}/{part}"),
    benchmark:
        benchmark_of("responses/{domain}/{part}")
    wildcard_constraints:
        domain=one_of(DOMAINS if settings.shards > 1 else []),
    group:
        "profiles"
    conda:
        ENVIRONMENT
    resources:
        **asks("responses/{domain}/{part}"),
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
        **asks("pairs/{domain}/{part}"),
    params:
        script=script("pairs"),
        size=lambda w: settings.pairs.groups if w.part == "train" else settings.pairs.heldout,
    shell:
        "python {params.script:q} {input:q} {output:q} {wildcards.part} {params.size} > {log:q} 2>&1"


rule export:
    input:
        rules.compile.output.task,
        [f"{DATA}/{{part}}/{store}.zarr" for store in targets.EXPORTED],
    output:
        f"{RESULTS}/{layout.export_file('{domain}', '{part}')}",
    log:
        log_of("export/{domain}/{part}"),
    benchmark:
        benchmark_of("export/{domain}/{part}")
    conda:
        ENVIRONMENT
    resources:
        **asks("export/{domain}/{part}"),
    params:
        script=script("export"),
        groups=settings.pairs.groups,
    shell:
        "python {params.script:q} {input:q} {output:q} {params.groups} > {log:q} 2>&1"


for target, part in targets.EXPORTS.items():

    rule:
        name:
            target
        input:
            [f"{RESULTS}/{layout.export_file(domain, part)}" for domain in settings.domains],
