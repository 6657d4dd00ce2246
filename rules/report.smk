# The study's rules are named after their targets; the quickstart has its own, over fewer runs.
SCOPES = {"": settings, "quickstart/": layout.quickstart(settings)}
JOBS = [("", name) for name in REPORTS]
JOBS += [("quickstart/", name) for name in REPORTS if name in QUICKSTART]


for scope, target in JOBS:

    rule:
        name:
            rule_name(scope, target)
        input:
            report_inputs(REPORTS[target].needs(SCOPES[scope])),
        output:
            outputs_of([target], scope),
        log:
            log_of(scope + target),
        benchmark:
            benchmark_of(scope + target)
        group:
            None if target == "table_main" else "reports"  # a group waits for all of its inputs
        conda:
            ENVIRONMENT
        resources:
            **asks("report"),
        params:
            script=script("report"),
            out=first_output,
            target=target,
            arguments=[settings.preset, settings.evaluation.replicates],
        shell:
            "python {params.script:q} {params.target} {params.out:q} {params.arguments:q} {input:q}"
            " > {log:q} 2>&1"


for scope, own in SCOPES.items():

    rule:
        name:
            rule_name(scope, "episodes")
        input:
            run_files(layout.terminal_runs(own, own.domains, own.conditions), "episodes.parquet"),
        output:
            f"{RESULTS}/{scope}episodes.parquet",
        log:
            log_of(f"{scope}episodes"),
        benchmark:
            benchmark_of(f"{scope}episodes")
        group:
            "reports"
        conda:
            ENVIRONMENT
        resources:
            **asks("report"),
        params:
            script=script("gather"),
            preset=settings.preset,
        shell:
            "python {params.script:q} {output:q} {params.preset} {input:q} > {log:q} 2>&1"


for target, stores in DATA_REPORTS.items():
    domains = data_domains(settings, target)

    rule:
        name:
            target
        input:
            expand(f"{DATA}/{{store}}.zarr", domain=domains, store=stores),
            [codes for domain in domains for codes in codes_of(domain)],
            tasks=expand(rules.compile.output.task, domain=domains),
        output:
            outputs_of([target]),
        log:
            log_of(target),
        benchmark:
            benchmark_of(target)
        group:
            "reports"
        conda:
            ENVIRONMENT
        resources:
            **asks("report"),
        params:
            script=script(target),
            out=first_output,
            preset=settings.preset,
            data=lambda wildcards, input: [str(Path(task).parent) for task in input.tasks],
        shell:
            "python {params.script:q} {params.out:q} {params.preset} {params.data:q} > {log:q} 2>&1"


for target in SUMMARIES:

    rule:
        name:
            target
        input:
            outputs_of(in_all(settings, before=target)),
        output:
            outputs_of([target]),
        log:
            log_of(target),
        benchmark:
            benchmark_of(target)
        conda:
            ENVIRONMENT
        resources:
            **asks("report"),
        params:
            script=script(target),
            out=first_output,
            preset=settings.preset,
        shell:
            "python {params.script:q} {params.out:q} {params.preset} {input:q} > {log:q} 2>&1"
