# The study's rules are named after their targets; the quickstart has its own, over fewer runs.
SCOPES = {"": settings, "quickstart/": layout.quickstart(settings)}
INPUTS = {
    (scope, name): in_results(REPORTS[name].needs(own).files())
    for scope, own in SCOPES.items()
    for name in REPORTS
    if not scope or name in QUICKSTART
}
INPUTS |= {("", name): outputs_of(summarised(settings, name)) for name in COMPARISONS}
ANIMATED = layout.animated_runs(settings)
ANIMATIONS = in_results(layout.animation_file(run.domain) for run in ANIMATED)


for (scope, target), files in INPUTS.items():

    rule:
        name:
            rule_name(scope, target)
        input:
            files,
        output:
            outputs_to_show(target, scope),
        log:
            log_of(scope + target),
        benchmark:
            benchmark_of(scope + target)
        group:
            # A group waits for all of its inputs.
            None if target in ("table_main", *COMPARISONS) else "reports"
        conda:
            ENVIRONMENT
        resources:
            **asks("report"),
        params:
            script=script("report"),
            out=first_output,
            guide=guide_to(target),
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
            in_results(layout.episode_files(own)),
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
            outputs_to_show(target),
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
            guide=guide_to(target),
            preset=settings.preset,
            data=lambda wildcards, input: [str(Path(task).parent) for task in input.tasks],
        shell:
            "python {params.script:q} {params.out:q} {params.preset} {params.data:q} > {log:q} 2>&1"


rule table_compute:
    input:
        outputs_of(summarised(settings, "table_compute")),
    output:
        outputs_to_show("table_compute"),
    log:
        log_of("table_compute"),
    benchmark:
        benchmark_of("table_compute")
    conda:
        ENVIRONMENT
    resources:
        **asks("report"),
    params:
        script=script("table_compute"),
        out=first_output,
        guide=guide_to("table_compute"),
        preset=settings.preset,
    shell:
        "python {params.script:q} {params.out:q} {params.preset} > {log:q} 2>&1"


if ANIMATED:

    rule animations:
        input:
            run_files(ANIMATED, "settings.json"),
        output:
            [report(file, category="Episodes") for file in ANIMATIONS],
        log:
            log_of("animations"),
        benchmark:
            benchmark_of("animations")
        conda:
            ENVIRONMENT
        resources:
            **asks("report"),
        params:
            script=script("animations"),
            out=lambda wildcards, output: str(Path(output[0]).parent),
            runs=lambda wildcards, input: [str(Path(file).parent) for file in input],
        shell:
            "python {params.script:q} {params.out:q} {params.runs:q} > {log:q} 2>&1"


rule report:
    input:
        outputs_of(summarised(settings, "report")),
        ANIMATIONS,
    output:
        outputs_to_show("report"),
    log:
        log_of("report"),
    benchmark:
        benchmark_of("report")
    conda:
        ENVIRONMENT
    resources:
        **asks("report"),
    params:
        script=script("page"),
        guide=guide_to("report"),
    shell:
        "python {params.script:q} {output:q} {input:q} > {log:q} 2>&1"
