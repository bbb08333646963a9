"""`doxa plan`."""

import textwrap
from typing import Annotated

import typer

from doxa.cli.options import JsonOption, SamplesOption, StudyArgument
from doxa_core.utils.text import format_count, format_usd, sanitize_line
lazy from doxa import api
lazy from doxa.application.spend_notices import describe_new, describe_reused
lazy from doxa_scheduler.planning.estimator import Plan

commands = typer.Typer()


@commands.command("plan")
def plan_study(
    study_path: StudyArgument,
    model: Annotated[str | None, typer.Option(help="Override the study's provider/model.")] = None,
    samples_per_cell: SamplesOption = None,
    pilot: Annotated[
        int,
        typer.Option(min=0, help="First request this many of the run's samples, to measure cost."),
    ] = 0,
    as_json: JsonOption = False,
) -> None:
    """Show a study's cells, calls, prompts and cost. Only a pilot sends requests."""
    plan = api.plan(study_path, model=model, samples=samples_per_cell, pilot=pilot)
    typer.echo(plan.model_dump_json() if as_json else "\n".join(_format_plan(plan)))


def _format_plan(plan: Plan) -> list[str]:
    calls = f"{plan.most_calls:,}"
    if plan.fewest_calls < plan.most_calls:
        calls = f"{plan.fewest_calls:,} if the provider honours `n`, {calls} if not"
    lines = [
        f"{plan.name} on {plan.model}",
        f"Cells    {plan.cells:,} ({format_count(plan.questions, 'question')}, "
        f"{format_count(plan.personas, 'persona')})",
        f"Samples  {plan.samples:,} ({plan.samples_per_cell:,} per cell)",
    ]
    if plan.run:
        lines.append(f"Stored   {plan.stored:,} in run {plan.run}")
    if plan.previous_run:
        lines.append(f"Changed  {', '.join(plan.changes)}, since run {plan.previous_run}")
    if plan.reused:
        lines.append(f"Reused   {describe_reused(plan.reused, plan.reused_from)}")
    if plan.new < plan.samples:
        new_samples = describe_new(plan.new_reasons) or format_count(plan.new, "sample")
        lines.append(f"New      {new_samples}. The estimates below cover only these.")
    lines += [f"Calls    {calls}", *_format_cost(plan)]
    if plan.budget_usd is not None:
        note = "Requests start small, and shrink again as it runs out, which adds calls."
        lines.append(f"Budget   {format_usd(plan.budget_usd)}. {note}")
    for prompt in plan.prompts:
        lines += ["", f"Prompt for {prompt.cell}"]
        for message in prompt.messages:
            text = "\n".join(sanitize_line(line, 1000) for line in message["content"].splitlines())
            lines += [f"  {message['role']}:", textwrap.indent(text, "    ")]
    return lines + _format_ground_truths(plan)


def _format_ground_truths(plan: Plan) -> list[str]:
    lines = ["", "Generated questions, with their references"] if plan.truths else []
    for truth in plan.truths:
        shares = ", ".join(f"{option} {share:.1%}" for option, share in truth.shares.items())
        reviews = f" ({format_count(truth.test_reviews, 'review')})" if truth.test_reviews else ""
        lines += [
            sanitize_line(f"{truth.key}: {truth.text}"),
            f"  {sanitize_line(shares + reviews)}",
        ]
    return lines


def _format_cost(plan: Plan) -> list[str]:
    if not (plan.prices and plan.cost_usd):
        return ["Cost     unknown: the model has no listed price, and the study gives none"]
    scenarios = {
        "as written": plan.cost_usd,
        "if the provider honours `n`": plan.cost_with_n_usd,
        "with batch = true": plan.cost_as_batch_usd,
    }
    lines = [
        f"{format_usd(cost.low)} to {format_usd(cost.high)} {scenario}"
        for scenario, cost in scenarios.items()
        if cost
    ]
    if plan.measured_on:
        lines.append(f"Tokens are measured on {format_count(plan.measured_on, 'sample')}.")
    else:
        cause = "This model's hidden reasoning" if plan.expects_reasoning else "Hidden reasoning"
        lines.append(f"{cause} could raise it to {format_usd(plan.cost_at_output_cap_usd)}.")
        lines.append("--pilot 50 measures the tokens, and budget_usd caps the spend.")
    lines.append(f"Prices: {plan.prices.source}, {plan.prices.as_of}.")
    return [f"{'' if index else 'Cost':9}{line}" for index, line in enumerate(lines)]
