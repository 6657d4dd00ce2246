# Every table and figure in the registry, the episodes, the GIFs and the page.

from qpwm.study.reports.declarations import Report
from qpwm.study.reports.registry import REPORTS

PAGE = Report(
    "The whole report",
    "One page with the answers, the verdicts, and every table and figure.",
    section="Claims",
)
# The study's rules are named after their targets. The quickstart has more, over fewer runs.
SCOPES = {"": settings, "quickstart/": layout.quickstart(settings)}
SCOPED_TARGETS = [("", target) for target in REPORTS]
SCOPED_TARGETS += [("quickstart/", target) for target in targets.QUICKSTART if target in REPORTS]


for scope, target in SCOPED_TARGETS:

    rule:
        name:
            rule_name(scope, target)
        input:
            in_results(targets.inputs_of(SCOPES[scope], target)),
        output:
            shown_outputs(target, REPORTS[target], scope),
        log:
            log_of(scope + target),
        benchmark:
            benchmark_of(scope + target)
        group:
            # A group waits for all of its inputs.
            None if target == "table_main" or targets.is_summary(target) else "reports"
        conda:
            ENVIRONMENT
        resources:
            **asks(scope + target),
        params:
            script=script("report"),
            guide=REPORTS[target].guide,  # which caption.rst shows
            target=target,
            out=lambda wildcards, output: output[0],
            arguments=[settings.preset, settings.evaluation.replicates],
        shell:
            "python {params.script:q} {params.target} {params.out:q} {params.arguments:q}"
            " {input:q} > {log:q} 2>&1"


for scope in SCOPES:

    rule:
        name:
            rule_name(scope, "episodes")
        input:
            in_results(targets.inputs_of(SCOPES[scope], "episodes")),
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
        in_results(targets.inputs_of(settings, "report")),
        lambda _: in_results(layout.animation_files(settings)),
    output:
        shown_outputs("report", PAGE),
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
        guide=PAGE.guide,
    shell:
        "python {params.script:q} {output:q} {input:q} > {log:q} 2>&1"
