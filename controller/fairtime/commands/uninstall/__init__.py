"""`fairtime uninstall`: hand the cluster back to Kueue for good, with the caller's own rights."""

import json
from typing import Annotated

import typer

from fairtime.commands.display import say
from fairtime.commands.options import OWN_NAMESPACE, Context, Format, Kubeconfig, Namespace, Output


def uninstall(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what it would do, and write nothing.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = OWN_NAMESPACE,
    output: Output = Format.TEXT,
) -> None:
    """Leave plain Kueue queues with quotas by share, and stop no job. Stop the controller first."""
    from fairtime.commands.uninstall.procedure import REMAINS, Uninstall
    from fairtime.kueue.reader import connected

    with connected(kubeconfig, context) as api:
        outcome = Uninstall(api, namespace, dry_run).run()
    if output is Format.JSON:
        print(json.dumps({"dryRun": dry_run} | outcome.as_json() | {"remains": REMAINS}, indent=2))
    else:
        lines = [("It would:" if dry_run else "Done:") if outcome.changes else "There is nothing to undo."]
        lines += [f"  {subject}: {', '.join(actions)}" for subject, actions in outcome.changes.items()]
        lines += outcome.caveats()
        lines += ["", "What remains, in this order:"]
        for number, step in enumerate(REMAINS, 1):
            lines += f"  {number}. {step}".replace("\n", "\n       ").split("\n")
        say(*lines)
    if outcome.unfinished:
        raise typer.Exit(1)
