# The optimal values of the held-out histories, and every audit in the registry.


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
        settings=lambda w: [as_json(settings.oracle)] if fits_oracle(w.domain) else [],
    shell:
        "python {params.script:q} {input:q} {output:q} {params.settings:q} > {log:q} 2>&1"


# Each audit has one job on each domain.
for audit in AUDITS:

    rule:
        name:
            f"audit_{audit}"
        input:
            audited_stores(audit),
            models=audited_files(audit, "model.safetensors"),
            heads=audited_files(audit, "head.safetensors"),
        output:
            f"{RESULTS}/audits/{audit}/{{domain}}.parquet",
        log:
            log_of(f"audit/{audit}/{{domain}}"),
        benchmark:
            benchmark_of(f"audit/{audit}/{{domain}}")
        conda:
            ENVIRONMENT
        resources:
            **asks(f"audit/{audit}/{{domain}}"),
        params:
            script=script("audit"),
            audit=audit,
            data=data_folder,
            arguments=AUDITS[audit].arguments(settings),
            runs=lambda wildcards, input: [str(Path(model).parent) for model in input.models],
        shell:
            "python {params.script:q} {params.audit} {params.data:q} {output:q}"
            " {params.arguments:q} {params.runs:q} > {log:q} 2>&1"
