"""`fairtime status`: the tree, and how each budget stands."""

import json

from fairtime.commands.options import Context, Format, Kubeconfig, Output
from fairtime.model.wording import printable


def status(kubeconfig: Kubeconfig = None, context: Context = None, output: Output = Format.TEXT) -> None:
    """Show each budget's share, use and target, and the GPUs it holds, waits for and has quota for."""
    from fairtime.commands.status_text import render_summary
    from fairtime.kueue.reader import connected, followed_tree

    with connected(kubeconfig, context) as api:
        tree = followed_tree(api)
    summary, revision, conditions = tree.summary, tree.status.get("revision"), tree.status.get("conditions", [])
    if output is Format.JSON:
        figures = summary.model_dump(by_alias=True) if summary else {"pools": []}
        print(json.dumps({"name": tree.draft.name, "revision": revision, "conditions": conditions} | figures, indent=2))
        return
    print(f"BudgetTree {tree.draft.name}" + (f", revision {revision}" if revision else ""))
    if tree.status.get("observedGeneration") != tree.generation:
        print("The controller has not seen this version yet. If this lasts, check that it is running.")
    for condition in conditions:
        if condition["status"] != "True":
            print(printable(f"{condition['reason']}: {condition['message']}"))
    if summary:
        print(render_summary(summary))
