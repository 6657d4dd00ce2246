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
        **asks("oracle/{domain}"),
    params:
        script=script("oracle"),
        settings=lambda w: [as_json(settings.oracle)] * fits_oracle(w.domain),
    shell:
        "python {params.script:q} {input:q} {output:q} {params.settings:q} > {log:q} 2>&1"


# One job per audit and domain. Audits that are stored under one name share it.
JOBS = {targets.stored_name(name): name for name in reversed(AUDITS) if not AUDITS[name].pooled}
for kind, audit in JOBS.items():

    rule:
        name:
            f"audit_{kind}"
        input:
            lambda w, audit=audit: store_files(
                w.domain, ["task", *audit_on(audit, w.domain).reads(w.domain)]
            ),
            models=audited_files(audit, "model.safetensors"),
            heads=audited_files(audit, "head.safetensors"),
        output:
            f"{RESULTS}/audits/{kind}/{{domain}}.parquet",
        log:
            log_of(f"audit/{kind}/{{domain}}"),
        benchmark:
            benchmark_of(f"audit/{kind}/{{domain}}")
        conda:
            ENVIRONMENT
        resources:
            **asks(f"audit/{kind}/{{domain}}"),
        params:
            script=audit_script(audit),
            data=data_folder,
            arguments=lambda w, audit=audit: audit_on(audit, w.domain).arguments(settings),
            runs=lambda wildcards, input: [str(Path(model).parent) for model in input.models],
        shell:
            "python {params.script:q} {params.data:q} {output:q} {params.arguments:q}"
            " {params.runs:q} > {log:q} 2>&1"
