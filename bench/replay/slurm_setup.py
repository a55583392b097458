"""A scenario as a Slurm administrator would set it up: slurm.conf, the accounts, and each job's flags.

Slurm stops a job for one of higher priority only within a QOS, and a QOS has one exempt time. But a partition's QOS
overrides that time. So budgeted jobs share a QOS, and each window has a partition, over all the hosts.
"""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from fairtime.model.tree import ROOT
from fairtime.simulator.scenario import Scenario, Submission

USER = "nobody"
RUNS = "runs.txt"
"""In Slurm's folder: a line for each run that has ended."""

_CLUSTER = "replay"
_FIRST_PORT = 7000
_OWN_ADDRESS = "NoCtldInAddrAny,NoInAddrAny"
_SCHEDULING = ("bf_interval=10", "sched_interval=10", "bf_job_part_count_reserve=1", "preempt_reorder_count=5")
_PATIENCE = (
    *("build_queue_timeout=300000000", "max_sched_time=100"),
    *("bf_max_time=300", "bf_yield_interval=10000000", "bf_continue"),
)
"""How long the schedulers may think. On the fast clock, the usual limits would cut them short."""
_SHARES = 10_000
"""Slurm's are whole numbers. Siblings divide this many."""
_NICE = 1000
"""For jobs without a deadline. It is less than a step in Fair Tree's ranking, so it only orders a team's own jobs."""


def _policy(scenario: Scenario) -> dict[str, object]:
    """The settings that decide who runs."""
    return {
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core",
        # This is Fair Tree, unless a flag turns it off.
        "PriorityType": "priority/multifactor",
        "PriorityFlags": "CALCULATE_RUNNING",  # Or a running job would keep the priority that it started with.
        "PriorityCalcPeriod": 1,
        # Usage then has the same mean age as in a sliding window.
        "PriorityDecayHalfLife": _minutes(scenario.tree.rules.usage_window / 2 * math.log(2)),
        "PriorityWeightFairshare": 1_000_000,
        # Without this, large jobs wait for hours, and their teams fall short.
        "PriorityWeightJobSize": 2_000_000,
        "PriorityWeightQOS": 10_000_000,
        "PreemptType": "preempt/qos",
        "PreemptMode": "requeue,within",
        "SchedulerType": "sched/backfill",
        "SchedulerParameters": ",".join((*_SCHEDULING, *_PATIENCE)),
        # A time limit informs backfill, and ends no job.
        "OverTimeLimit": "UNLIMITED",
        # A stopped job may not start again for this long.
        "AuthInfo": "cred_expire=30",
    }


def hosts(scenario: Scenario) -> list[str]:
    return [scenario.host_name(number) for number in range(len(scenario.hosts))]


def slurm_conf(scenario: Scenario, folder: Path, plugins: Path, changes: Mapping[str, str]) -> str:
    plumbing = {
        "ClusterName": _CLUSTER,
        "SlurmctldHost": "localhost",
        "SlurmdUser": USER,
        "CredType": "cred/none",
        "StateSaveLocation": folder / "state",
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdSpoolDir": folder / "%n",
        "SlurmdPidFile": folder / "%n.pid",
        "SlurmdParameters": "config_overrides",
        "ProctrackType": "proctrack/pgid",
        "MailProg": "/bin/true",
        "GresTypes": "gpu",
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStorageHost": "localhost",
        "AccountingStorageTRES": "gres/gpu",
        "AccountingStorageEnforce": "limits,qos",
        "JobCompType": "jobcomp/filetxt",
        "JobCompLoc": folder / RUNS,
        # On the fast clock, the usual timeouts would be over in a few milliseconds.
        "MessageTimeout": 600,
        "TCPTimeout": 600,
        "SlurmdTimeout": 0,
        "BatchStartTimeout": 3600,
    }
    nodes = (
        f"NodeName={scenario.host_name(number)} NodeHostname=localhost Port={_FIRST_PORT + number} "
        f"CPUs={host.gpus} Gres=gpu:{host.gpus} Features={host.pool}\n"
        for number, host in enumerate(scenario.hosts)
    )
    partitions = (
        f"PartitionName={name} Nodes=ALL QOS={name} TRESBillingWeights=GRES/gpu=1\n" for name in _windows(scenario)
    )
    return "".join((_conf(plugins, {**plumbing, **_policy(scenario), **changes}), *nodes, *partitions))


def gres_conf(scenario: Scenario, folder: Path) -> str:
    return "".join(
        f"NodeName={scenario.host_name(number)} Name=gpu File={folder}/gpu[0-{host.gpus - 1}]\n"
        for number, host in enumerate(scenario.hosts)
    )


def slurmdbd_conf(folder: Path, plugins: Path) -> str:
    own = {"DbdHost": "localhost", "PidFile": folder / "slurmdbd.pid", "StorageType": "accounting_storage/mysql"}
    return _conf(plugins, own)


def accounts(scenario: Scenario) -> Iterator[str]:
    """Commands for sacctmgr."""
    tree = scenario.tree
    yield f"add cluster {_CLUSTER}"
    yield "add qos spare UsageFactor=0"
    yield "add qos budgeted Priority=1 Preempt=spare"
    yield f"add qos debug Priority=2 Preempt=spare,budgeted MaxTRESPerAccount=cpu={tree.rules.debug_gpus}"
    for name, seconds in _windows(scenario).items():
        yield f"add qos {name} PreemptExemptTime=0:{seconds}"
    for name in tree.top_down:
        parent, shares = tree.by_name[name].parent, max(1, round(_SHARES * tree.sibling_share[name]))
        yield f"add account {_account(name)} Parent={_account(parent)} Fairshare={shares}"
    yield f"add user {USER} Account={','.join(map(_account, tree.teams))} QOS=spare,budgeted,debug"


def sbatch_flags(scenario: Scenario, job: Submission) -> list[str]:
    rules = scenario.tree.rules
    is_debug = job.window <= rules.debug_window and job.gpus <= rules.debug_gpus
    return [
        f"--account={_account(job.team)}",
        f"--qos={'spare' if not job.window else 'debug' if is_debug else 'budgeted'}",
        f"--partition={_partition(job)}",
        f"--constraint={scenario.pool_of(job)}",
        f"--nodes={job.pods}",
        f"--gpus-per-node={job.gpus_per_pod}",
        # A CPU for each GPU, since a job's size and the debug limit are counted in CPUs.
        f"--ntasks-per-node={job.gpus_per_pod}",
        f"--time={_minutes(job.duration)}",
        f"--nice={_NICE if job.deadline is None else 0}",
    ]


def _conf(plugins: Path, own: Mapping[str, object]) -> str:
    shared = {"SlurmUser": USER, "PluginDir": plugins, "AuthType": "auth/none", "CommunicationParameters": _OWN_ADDRESS}
    return "".join(f"{key}={value}\n" for key, value in {**shared, **own}.items())


def _windows(scenario: Scenario) -> dict[str, int]:
    """In seconds, by the name of the partition and its QOS."""
    return {_partition(job): math.ceil(job.window) for job in scenario.jobs}


def _partition(job: Submission) -> str:
    return f"window-{math.ceil(job.window)}"


def _account(budget: str) -> str:
    """A budget may be named `root`, as Slurm's top account is."""
    return "root" if budget == ROOT else f"budget-{budget}"


def _minutes(seconds: float) -> int:
    return math.ceil(seconds / 60)
