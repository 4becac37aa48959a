"""The commands that describe adk-exec itself."""

from __future__ import annotations

import json

import click

from adk_exec.build_info import build_info

from . import flags

_QUICKSTART = """\
adk-exec runs a coding-agent CLI and gives you a value that fits your schema, or an error that
names the cause. Install the CLI that you want and log in to it first.

Ask in plain text. The final message goes to stdout:

  adk-exec codex --prompt "Fix the failing test"
  git diff | adk-exec claude --allow read-only

Ask for a typed answer. stdout is the validated JSON, which output.json also holds:

  adk-exec gemini --prompt "Greet this person." --input Ada
  adk-exec opencode --prompt "Count the TODOs in this folder." --input src \\
      --output-schema '{"type": "integer"}'

Run any program. It reads input.json, and writes its answer to output.json:

  adk-exec exec --input '{"input": "Ada"}' --timeout 30s -- ./my-agent

Run an ExecAgent that a Python file defines:

  adk-exec launch reviewer.py --input "Review the last commit"

Keep a conversation, and see what it costs:

  adk-exec pi --session bughunt --usage --prompt "Go on with the fix"

adk-exec --check lists the CLIs that adk-exec knows, and shows which are installed. adk-exec acp
runs any other agent that speaks the Agent Client Protocol.

The default schemas are {"input": "text"} and {"output": "text"}. An agent may edit files in the
work directory; --allow read-only and --allow yolo change that. Each command has --help.
"""


@click.command(epilog="\b\nExample:\n  adk-exec quickstart")
def quickstart() -> None:
    """Show how to get started."""
    click.echo(_QUICKSTART, nl=False)


@click.command(params=[flags.sdk_flag()], epilog="\b\nExample:\n  adk-exec version")
def version(sdk_format: str | None) -> None:
    """Print the version, commit and build date."""
    print_version(sdk_format)


def print_version(sdk_format: str | None) -> None:
    build = build_info()
    if sdk_format:
        from . import sdk

        sdk.print_result("version", {"version": build.version})
    else:
        click.echo(f"adk-exec {build.version}\ncommit: {build.commit}\nbuilt: {build.date}")


@click.command(params=[flags.sdk_flag()], epilog="\b\nExample:\n  adk-exec capabilities")
def capabilities(sdk_format: str | None) -> None:
    """Print the agents, and the commands that take --sdk-format, as JSON."""
    from . import sdk

    if sdk_format:
        sdk.print_result("capabilities", sdk.capabilities())
    else:
        click.echo(json.dumps(sdk.capabilities(), indent=2))


@click.command(epilog='\b\nExample:\n  eval "$(adk-exec completion bash)"   # in ~/.bashrc')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands and flags."""
    from click.shell_completion import shell_complete

    shell_complete(
        context.find_root().command, {}, "adk-exec", "_ADK_EXEC_COMPLETE", f"{shell}_source"
    )
