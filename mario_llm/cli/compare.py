"""`compare`."""

from typing import Annotated

import typer

import mario_llm
from mario_llm.cli import options
from mario_llm.cli.options import flag


def compare(
    file: Annotated[str | None, typer.Argument(help="A TOML file of arms. Flags replace its values.")] = None,
    model: Annotated[list[str] | None, flag("--model", "SPEC", "Once for each. local unless given.")] = None,
    stage: Annotated[
        list[str] | None, flag("--stage", "STAGE", "Once for each, or all, or held-out. 1-1 unless given.")
    ] = None,
    episodes: Annotated[
        int | None, flag("--episodes", "N", "For each arm and stage. 5 unless given.")
    ] = None,
    jobs: Annotated[
        int | None, flag("--jobs", "N", "Episodes side by side. 1, or a cluster's threads, unless given.")
    ] = None,
    limit: options.Limit = None,
    scheduler: options.Scheduler = None,
    dry_run: Annotated[bool, flag("--dry-run", None, "Estimate calls, cost and time. Call nothing.")] = False,
    blank_control: Annotated[
        bool | None,
        flag("--blank-control/--no-blank-control", None, "Each model also plays with a blank picture."),
    ] = None,
    memory_control: Annotated[
        bool | None,
        flag(
            "--memory-control/--no-memory-control",
            None,
            "An arm with memory also plays without. On unless given.",
        ),
    ] = None,
    base_url: options.BaseUrl = None,
    protocol: Annotated[str | None, flag("--protocol", "NAME", "precise (unless given) or classic.")] = None,
    prompt_style: options.PromptStyle = None,
    scale: options.Scale = None,
    language: Annotated[
        str | None, flag("--language", "NAME", "The language that the models write in.")
    ] = None,
    prompts: options.Prompts = None,
    examples: options.Examples = None,
    scene: Annotated[bool | None, options.SCENE] = None,
    seed: Annotated[
        int | None, flag("--seed", "N", "Each episode's seed derives from it. 0 unless given.")
    ] = None,
    out: options.Out = None,
    video: Annotated[bool | None, flag("--video/--no-video", None, "Render a video of each episode.")] = None,
    max_decisions: Annotated[int | None, flag("--max-decisions", "N", "For each episode.")] = None,
    max_cost: Annotated[
        float | None, flag("--max-cost", "USD", "A total over all arms and resumes. 1 unless given.")
    ] = None,
    timeout: Annotated[float | None, flag("--timeout", "SECONDS", "For each call. 120 unless given.")] = None,
    effort: options.Effort = None,
    temperature: options.Temperature = None,
    max_tokens: options.MaxTokens = None,
    memory: Annotated[
        str | None,
        flag("--memory", "FILE", "Each chain learns into its own copy. The file is never changed."),
    ] = None,
    attempts: Annotated[
        int | None, flag("--attempts", "N", "In each episode. 1, or 5 with --memory.")
    ] = None,
    until_clear: Annotated[
        bool | None,
        flag("--until-clear", None, "After a failure, learn and rewind, until the flag or a limit."),
    ] = None,
    as_json: options.Json = False,
    debug: options.Debug = False,
) -> None:
    """Find out which model plays better, by how much and at what price."""
    flags = {**locals(), "limit": options.read_limits(limit)}
    from mario_llm.cli.scoreboard import follow

    follow(mario_llm.compare, flags)
