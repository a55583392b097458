"""HTTP to the stack's own servers."""

from pathlib import Path

import requests


def direct_session(ca: Path | None = None, token: str | None = None) -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # Or HTTP_PROXY would divert loopback requests, and REQUESTS_CA_BUNDLE replace `ca`.
    if ca:
        session.verify = str(ca)
    if token:
        session.headers["Authorization"] = f"Bearer {token}"
    return session


def answers(url: str, ca: Path | None = None, token: str | None = None) -> bool:
    """Whether a GET returns 200."""
    try:
        with direct_session(ca, token) as session:
            return session.get(url, timeout=2).status_code == 200
    except OSError:  # Covers requests' own errors, and a `ca` that its server has yet to write.
        return False
