# The study's rules are named after their targets; the quickstart has its own, over fewer runs.
SCOPES = {"": settings, "quickstart/": layout.quickstart(settings)}
INPUTS = {
    ("", name): inputs_of(settings, name) for name in (*targets.REPORTS, *targets.COMPARISONS)
}
INPUTS |= {
    ("quickstart/", name): inputs_of(SCOPES["quickstart/"], name)
    for name in QUICKSTART
    if name in targets.REPORTS
}


for (scope, target), files in INPUTS.items():

    rule:
        name:
            rule_name(scope, target)
        input:
            in_results(files),
        output:
            outputs_to_show(target, scope),
        log:
            log_of(scope + target),
        benchmark:
            benchmark_of(scope + target)
        group:
            # A group waits for all of its inputs.
            None if target in ("table_main", *targets.COMPARISONS) else "reports"
        conda:
            ENVIRONMENT
        resources:
            **asks(scope + target),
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
            in_results(inputs_of(own, "episodes")),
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
            **asks(f"{scope}episodes"),
        params:
            script=script("gather"),
            preset=settings.preset,
        shell:
            "python {params.script:q} {output:q} {params.preset} {input:q} > {log:q} 2>&1"


for target in targets.DATA_REPORTS:

    rule:
        name:
            target
        input:
            in_results(inputs_of(settings, target)),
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
            **asks(target),
        params:
            script=audit_script(target.removeprefix("table_")),
            out=first_output,
            guide=guide_to(target),
            preset=settings.preset,
            data=lambda wildcards, input: [
                str(Path(one).parent) for one in input if Path(one).stem == "task"
            ],
        shell:
            "python {params.script:q} {params.out:q} {params.preset} {params.data:q} > {log:q} 2>&1"


rule table_compute:
    input:
        in_results(inputs_of(settings, "table_compute")),
    output:
        outputs_to_show("table_compute"),
    log:
        log_of("table_compute"),
    benchmark:
        benchmark_of("table_compute")
    conda:
        ENVIRONMENT
    resources:
        **asks("table_compute"),
    params:
        script=script("table_compute"),
        out=first_output,
        guide=guide_to("table_compute"),
        preset=settings.preset,
    shell:
        "python {params.script:q} {params.out:q} {params.preset} > {log:q} 2>&1"


rule animation:
    input:
        lambda w: run_files([layout.animated_run(settings, w.domain)], "settings.json"),
    output:
        report(f"{RESULTS}/{layout.animation_file('{domain}')}", category="Episodes"),
    log:
        log_of("animations/{domain}"),
    benchmark:
        benchmark_of("animations/{domain}")
    group:
        "reports"
    conda:
        ENVIRONMENT
    resources:
        **asks("animations/{domain}"),
    params:
        script=script("animations"),
        out=lambda wildcards, output: str(Path(output[0]).parent),
        runs=lambda wildcards, input: [str(Path(file).parent) for file in input],
    shell:
        "python {params.script:q} {params.out:q} {params.runs:q} > {log:q} 2>&1"


# As a function, so that only a run that draws asks whether GL is there.
rule animations:
    input:
        lambda _: in_results(layout.animation_files(settings)),


rule report:
    input:
        in_results(inputs_of(settings, "report")),
        lambda _: in_results(layout.animation_files(settings)),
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
