rule oracle:
    input:
        rules.compile.output.task,
        f"{DATA}/heldout/histories.zarr",
    output:
        directory(f"{DATA}/heldout/values.zarr"),
    log:
        log_of("oracle/{domain}"),
    benchmark:
        benchmark_of("oracle/{domain}")
    conda:
        ENVIRONMENT
    resources:
        **asks("oracle"),
    params:
        script=script("oracle"),
        settings=lambda w: [] if DOMAINS[w.domain].finite else [as_json(settings.oracle)],
    shell:
        "python {params.script:q} {input:q} {output:q} {params.settings:q} > {log:q} 2>&1"


# One job per audit and domain.
for kind in AUDITS:

    rule:
        name:
            f"audit_{kind}"
        input:
            lambda w, kind=kind: store_files(w.domain, audit_of(kind, w.domain).stores(w.domain)),
            models=audited_files(kind, "model.safetensors"),
            heads=audited_files(kind, "head.safetensors"),
        output:
            f"{RESULTS}/audits/{kind}/{{domain}}.parquet",
        log:
            log_of(f"audit/{kind}/{{domain}}"),
        benchmark:
            benchmark_of(f"audit/{kind}/{{domain}}")
        conda:
            ENVIRONMENT
        resources:
            **asks(f"audit_{kind}"),
        params:
            script=script(
                lambda domain, kind=kind: audit_of(kind, domain).script or f"audit_{kind}"
            ),
            data=data_folder,
            arguments=lambda w, kind=kind: audit_of(kind, w.domain).arguments(settings),
            runs=lambda wildcards, input: [str(Path(model).parent) for model in input.models],
        shell:
            "python {params.script:q} {params.data:q} {output:q} {params.arguments:q}"
            " {params.runs:q} > {log:q} 2>&1"
