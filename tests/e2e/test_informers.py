"""What a replica believes when the answer to a write says more than its watch has."""

import threading
from dataclasses import replace

import pytest

from e2e.faults.proxy import Proxy, Sabotage
from e2e.faults.traffic import Traffic
from e2e.stack.waiting import eventually
from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import NODE, POD, Key
from fairtime.kueue.observe.cluster import Informers
from fairtime.kueue.writer import NotLeaderError, Writer


@pytest.fixture
def proxy(lab):
    proxy = Proxy("replica", lab.admin, Traffic(), seed=0)
    yield proxy
    proxy.close()


@pytest.fixture
def replica(lab, proxy, tmp_path):
    replace(lab.admin, server=proxy.url).write(tmp_path / "kubeconfig")
    api, stopped = Api(tmp_path / "kubeconfig"), threading.Event()
    informers = Informers(api, "fairtime-system", lambda: None, stopped)
    eventually(lambda: not informers.unsynced(), "the first lists")
    yield informers, Writer(api, informers, leading=lambda: True)
    stopped.set()


def test_a_write_to_a_pod_that_has_just_finished_does_not_bring_it_back(lab, replica):
    informers, writer = replica
    lab.add_hosts(1)
    lab.commit({"a": 1})
    lab.submit("job", "a", seconds=1)
    key = Key.of(lab.running_pods("job")[0])
    eventually(lambda: lab.pods("job")[0]["status"]["phase"] == "Succeeded", "the pod to finish")
    eventually(lambda: key not in informers.by_kind[POD].items(), "the watch to drop it")

    writer.patch(POD, key, {"metadata": {"annotations": {"note": "late"}}})

    assert key not in informers.by_kind[POD].items()


@pytest.mark.parametrize("version", [{}, {"resourceVersion": "1"}], ids=["lands", "conflicts"])
def test_writes_expose_a_silent_watch_before_it_times_out(lab, proxy, replica, version):
    informers, writer = replica
    proxy.sabotage = Sabotage(silenced="nodes")
    key = Key("", lab.add_hosts(1)[0])

    def refused():
        informers.snapshot()  # As a pass would.
        try:
            writer.patch(NODE, key, {"metadata": {"labels": {"note": "unheard"}, **version}})
        except NotLeaderError:
            return True
        except ApiError as error:
            if not error.outdated:
                raise

    eventually(refused, "the writes to stop")
    assert (informers.unsynced(), informers.by_kind[NODE].error) == (["Node"], None)
