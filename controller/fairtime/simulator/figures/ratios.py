"""A tally to the figures that are printed. Most are None if there is nothing to measure."""

import math
from collections.abc import Sequence
from typing import Any

from fairtime.simulator.figures.tally import Tally
from fairtime.simulator.figures.yardsticks import WELL_SERVED_PERCENT

_PERCENTILES = {"p50": 0.5, "p90": 0.9, "max": 1.0}


def ratios(tally: Tally) -> dict[str, Any]:
    totals, accounts = tally.totals, tally.accounts.values()
    teams = {team: pct for team, a in tally.accounts.items() if (pct := _percent(a.held_of_owed, a.owed)) is not None}
    return {
        "preemptions": len(tally.pointless_stops),
        "pointless_stops_pct": _percent_true(tally.pointless_stops) or 0.0,
        "reservations": len(tally.kept_reservations),
        "reservations_kept_pct": _percent_true(tally.kept_reservations),
        "owed_delivered_pct": _percent(sum(a.held_of_owed for a in accounts), sum(a.owed for a in accounts)),
        "worst_team_pct": min(teams.values(), default=None),
        "teams_at_95_pct": f"{sum(pct >= WELL_SERVED_PERCENT for pct in teams.values())}/{len(teams)}",
        "fair_delivered_pct": _percent(sum(a.held_of_ideal for a in accounts), sum(a.ideal for a in accounts)),
        "occupancy_pct": _percent(totals.held - totals.draining, totals.usable),
        "restart_waste_pct": _percent(totals.restarting, totals.held),
        "spare_pct": _percent(totals.spare, totals.held),
        "demand_over_capacity": round(totals.demand / totals.capacity, 2) if totals.capacity else None,
        "deadlines_met_pct": _percent_true(tally.met_deadlines),
        "wait_s": {kind: _spread(sorted(waits)) for kind, waits in tally.waits.items()},
        "team_pct": teams,
    }


def _percent(part: float, whole: float) -> float | None:
    return round(100 * part / whole, 2) if whole else None


def _percent_true(verdicts: Sequence[bool]) -> float | None:
    return _percent(sum(verdicts), len(verdicts))


def _spread(ordered: Sequence[float]) -> dict[str, float | None]:
    """Percentiles by nearest rank."""
    ranks = {name: math.ceil(fraction * len(ordered)) for name, fraction in _PERCENTILES.items()}
    return {"jobs": len(ordered)} | {name: round(ordered[n - 1], 1) if n else None for name, n in ranks.items()}
