"""What a replica believes when the answer to a write says more than its watch has."""

import threading
from dataclasses import replace

import pytest

from e2e.faults.proxy import Proxy, Sabotage
from e2e.faults.traffic import Traffic
from e2e.stack.waiting import eventually
from fairtime.kube.api import Api, ApiError
from fairtime.kube.informer import Filter
from fairtime.kube.kinds import NODE, POD, Key
from fairtime.kueue.observe.cluster import Informers
from fairtime.kueue.observe.pods import UNFINISHED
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
        informers.snapshot()  # As a cycle would.
        try:
            writer.patch(NODE, key, {"metadata": {"labels": {"note": "unheard"}, **version}})
        except NotLeaderError:
            return True
        except ApiError as error:
            if not error.outdated:
                raise

    eventually(refused, "the writes to stop")
    assert (informers.unsynced(), informers.by_kind[NODE].error) == (["Node"], None)


def test_a_filter_passes_what_the_api_server_would(lab, tmp_path):
    lab.add_hosts(1)
    lab.commit({"a": 1})
    lab.running_pods(lab.submit("runs", "a"))
    lab.submit("ends", "a", seconds=0)
    eventually(lambda: [pod["status"]["phase"] for pod in lab.pods("ends")] == ["Succeeded"], "the pod to finish")
    lab.admin.write(tmp_path / "kubeconfig")
    api = Api(tmp_path / "kubeconfig")

    for only, count in (
        (UNFINISHED, 1),
        (Filter(fields="spec.nodeName!="), 2),
        (Filter(labels="app=ends"), 1),
        (Filter(labels="!app"), 0),
        (Filter(fields="status.phase=Running", labels="app!=ends,!absent"), 1),
    ):
        passed = [Key.of(pod) for pod in api.items(POD, lab.name) if only.passes(pod)]
        assert passed == [Key.of(pod) for pod in api.items(POD, lab.name, only.query)]
        assert len(passed) == count
