"""Whether the controller is at work, and what every command says if it is not.

A command that talks to a cluster calls `warn_of_outage` once, and adds `in_json` of the answer to its result. All comes
from the controller's Lease, which anyone who is logged in may read.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from typing import NamedTuple

from fairtime.commands.display import warn
from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import LEASE, Key, Object
from fairtime.kube.lease import Bypass, LeaseState
from fairtime.kueue.names import LEASE_NAME
from fairtime.kueue.reader import find, leases
from fairtime.model.wording import format_time

_LONGEST_WAIT = 5.0


class Outage(NamedTuple):
    """No controller decides whose turn it is."""

    last_seen: float | None
    """When one last finished a cycle."""
    bypass: Bypass | None = None
    standing_by: bool = False
    """One is running, and only the bypass keeps it from leading."""

    @property
    def state(self) -> str:
        """What the controller is."""
        return "bypassed" if self.bypass else "down"

    @property
    def code(self) -> str:
        """A waiting job's reason meanwhile."""
        return "Bypassed" if self.bypass else "ControllerDown"

    @property
    def message(self) -> str:
        seen = f"was last seen at {format_time(self.last_seen)}" if self.last_seen else "has never been seen at work"
        if not (bypass := self.bypass):
            return f"The controller {seen}. Until it is back, no job starts or stops, and its figures are out of date."
        who = "The watchdog" if bypass.by_watchdog else "An operator"
        return (
            f"The controller {'stands by' if self.standing_by else seen}. "
            f"{who} bypassed it at {format_time(bypass.since)} ({bypass.reason}). Until that ends, jobs start on "
            "plain Kueue quotas, none is stopped, and its figures are out of date."
        )

    @property
    def when_over(self) -> str:
        """For what a command has asked of the controller, such as "Its jobs stop ..."."""
        return "once the bypass is off" if self.bypass else "once the controller is back"


def warn_of_outage(api: Api, namespace: str) -> Outage | None:
    """`namespace` is the controller's."""
    if outage := find_outage(api, namespace):
        warn(f"Warning: {outage.message}")
    return outage


def find_outage(api: Api, namespace: str) -> Outage | None:
    """None too if there is no Lease that the caller may read, as before fairtime is installed."""
    if not (lease := _lease(api, namespace)):
        return None
    state = LeaseState.read(lease)
    working = state.working(time.time())
    if not (working or state.bypass):
        before, state = state, _second_look(api, Key.of(lease), state)
        working = state.renewed_at != before.renewed_at and not state.stalled
    return None if working and not state.bypass else Outage(state.cycled_at, state.bypass, working)


@lru_cache(maxsize=16)
def _second_look(api: Api, key: Key, first: LeaseState) -> LeaseState:
    """This machine's clock may be off, or a standby may be taking over. Either shows in two renewals' time.

    A command that asks again, and finds the Lease as it was, need not wait again.
    """
    time.sleep(min(first.term / 5, _LONGEST_WAIT))
    return LeaseState.read(lease) if (lease := find(api, LEASE, key)) else first


def in_json(outage: Outage | None) -> Object:
    """To add to a result. It is empty while all is well."""
    if not outage:
        return {}
    bypass = outage.bypass and {
        "since": format_time(outage.bypass.since),
        "byWatchdog": outage.bypass.by_watchdog,
        "reason": outage.bypass.reason,
    }
    last_seen = format_time(outage.last_seen) if outage.last_seen else None
    return {"outage": {"lastSeen": last_seen, "bypass": bypass, "message": outage.message}}


def as_far_as_known(conditions: Sequence[Object], outage: Outage | None) -> list[Object]:
    """The BudgetTree's conditions. A controller that has stopped cannot take back its `Ready`."""
    doubt = {"status": "Unknown", "reason": "ControllerDown", "message": outage.message} if outage else {}
    return [each | doubt if (each["type"], each["status"]) == ("Ready", "True") else each for each in conditions]


def _lease(api: Api, namespace: str) -> Object | None:
    """An install in another namespace is found too, if it is the only one."""
    try:
        return api.get(LEASE, Key(namespace, LEASE_NAME))
    except ApiError as error:
        if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            raise
    with suppress(ApiError):
        if len(found := leases(api)) == 1:
            return found[0]
    return None
