import re
from dataclasses import replace

import pytest

from fairtime.model.plan import PoolPlan
from fairtime.model.reasons import Code, Reason
from fairtime.model.usage import Step, Timeline
from fairtime.runtime.summary import summarize
from fairtime.web import Sidelined
from fairtime.web.selection import Query
from tests.unit.policy.harness import Lab, hosts, tree
from tests.unit.policy.test_growth import growing
from tests.unit.web.support import committed, data_of, html_of, in_a_fleet, small, submit


def section(html, name):
    return re.search(rf'<section id="{name}">.*?</section>', html, re.DOTALL)[0]


def text(html):
    return " ".join(re.sub(r"<[^>]*>", "", html).split())


def test_each_waiting_job_has_the_reason_that_the_policy_gave():
    data = data_of(small())

    line = section(html_of(data), "line")

    assert re.findall(r'class="code[^>]*>(\w+)', line) == ["StartReserved", "NeverFits"]
    in_utc = re.sub(r'<time datetime="([^"]*)".*?</time>', r"\1", line)
    assert all(reason.summary in in_utc for reason in data.plan["training"].reasons.values())


def test_a_job_that_is_not_in_line_is_listed_too():
    lost = Sidelined("Job x/lost", "", "", 0, Reason(Code.NO_SUCH_QUEUE, "There is no such queue."))

    assert "There is no such queue." in html_of(data_of(small(), sidelined=[lost]))


def test_the_map_has_drains_first_then_window_ends_and_reservations():
    drawn = section(html_of(data_of(small())), "hosts")

    assert re.findall(r"<b><a[^>]*>(.*)</a></b>", drawn) == ["h3", "h0", "h1", "h2"]
    assert "empty in 2h50m" in drawn
    assert re.findall(r"Windows end in (\w+)", drawn) == ["3h50m", "20m", "1h50m"]
    assert drawn.count("Reserved for") == 1


def test_the_map_marks_reserved_hosts_and_does_not_call_a_guaranteed_job_past_its_window():
    drawn = section(html_of(data_of(committed())), "hosts")

    tiles = dict(re.findall(r"<b><a[^>]*>(\w+)</a></b>(.*?)</li>", drawn, re.DOTALL))

    assert re.findall(r'<a class="(\w+)', tiles["h0"]) == ["guaranteed", "free"]
    assert "window" not in tiles["h0"]
    assert {host: text(found[1]) for host, tile in tiles.items() if (found := re.search('"reserved">(.*)', tile))} == {
        "h1": "Kept for evals (launch) from 03:00",
        "h2": "Maintenance from 04:00",
        "h4": "Kept for evals (demo) until 08:00",
    }


def test_commitments_in_trouble_come_first_and_a_team_sees_its_own_and_all_maintenance():
    def rows(**query):
        table = section(html_of(data_of(committed()), **query), "commitments")
        return [*map(text, re.findall(r'(?s)<th class="name.*?</th>', table))]

    assert rows()[:3] == ["Reservation launch", "Guarantee", "Reservation demo"]
    assert rows(budget="research") == ["Maintenance rack-2", "Reservation paper", "Grant"]


def test_a_department_shows_only_what_is_its_own():
    html = html_of(data_of(small()), budget="language")

    assert "evals" in section(html, "line")
    assert "robotics" not in section(html, "tree") + section(html, "usage") + section(html, "running")
    assert re.findall(r"<b><a[^>]*>(.*)</a></b>", section(html, "hosts")) == ["h0", "h1"]


def test_usage_of_a_team_that_has_gone_is_still_drawn():
    timeline = Timeline(0, 60, [{}, {"training": Step({"gone": 8}, 0, 32)}])

    usage = section(html_of(data_of(small()), timeline), "usage")

    assert "other budgets" in usage
    assert "from 1 Jan 1970 00:01 to" in text(usage)


def test_without_prometheus_the_rest_still_shows():
    html = html_of(data_of(small()), Timeline(problem="Prometheus is away."))

    assert "Prometheus is away." in section(html, "usage")
    assert "h0" in section(html, "hosts")


def test_an_empty_pool_has_a_page():
    assert "No node has this pool" in html_of(data_of(Lab(tree(a=1), [])))


@pytest.mark.parametrize("value", ["-1", "0", "9" * 5000, "²", "gone", "\0"])
def test_a_senseless_parameter_changes_nothing_but_links(value):
    data = data_of(small())

    html = html_of(data, **dict.fromkeys(("pool", "budget", "span", "tree", "running", "line", "hosts"), value))

    assert text(html) == text(html_of(data))


def test_a_pool_that_failed_still_lists_its_jobs_and_promises_nothing():
    data, failed = data_of(small()), {"training": PoolPlan(failure="a bug")}
    data = replace(data, plan=failed, summary=summarize(data.snapshot, failed))

    assert "because of a bug" in html_of(data)
    assert text(section(html_of(data), "line")).count("Its pool is left as it is.") == 2
    assert "no estimate" in html_of(data, job="evals-005")


def test_a_running_job_of_a_team_that_has_left_the_tree_is_listed():
    lab = small()
    lab.submit("gone", 4, on="h3", user="ann")

    for query in ({}, {"user": "ann"}, {"q": "gone"}, {"job": "gone-007"}):
        assert "Job gone-007" in html_of(data_of(lab), **query)


def test_a_job_that_has_started_on_reserved_hosts_since_is_in_the_way_too():
    lab = Lab(tree(a=1, b=1), hosts(8), a=900)
    lab.submit("a", 4, hours=4, on="h0")
    lab.submit("b", 8)
    lab.settle()
    lab.wait(seconds=60)
    filler = lab.submit("a", 2, hours=1)
    lab.settle()

    assert "It is in the way of Job b-002" in text(html_of(data_of(lab), job=filler))


def test_words_that_only_look_like_a_time_stay_as_they_are():
    assert "at 2026-99-01T00:00:00Z" in html_of(data_of(small(), warnings=["at 2026-99-01T00:00:00Z"]))


@pytest.mark.parametrize(
    ("items", "pages"),
    [("", [""]), ("aabbcc", ["aabb", "cc"]), ("abbbbc", ["a", "bbbb", "c"]), ("abbbbbc", ["a", "bbbb", "bc"])],
)
def test_a_group_stays_on_one_page_if_it_fits_on_one(items, pages):
    sheets = [Query({"hosts": str(number)}).sheet("hosts", items, 4, str) for number in range(1, len(pages) + 1)]

    assert [(sheet.items, sheet.pages) for sheet in sheets] == [(page, len(pages)) for page in pages]


def test_a_job_that_is_expected_before_its_reserved_start_is_told_both():
    lab = Lab(tree(a=1, b=1), hosts(8), a=900)
    lab.update(lab.submit("a", 8, hours=8, on="h0"), remaining=3600, timed=True)
    waiter = lab.submit("b", 8)

    verdict = text(section(html_of(data_of(lab), job=waiter), "job"))

    assert "with a start reserved for 08:00" in verdict
    assert "expected sooner, at about 01:00" in verdict


def test_a_job_that_never_fits_has_no_place_in_line():
    data = data_of(small())

    assert "Place in its team" in html_of(data, job="evals-005")
    assert "Place in its team" not in html_of(data, job="robotics-006")


@pytest.mark.parametrize(("names", "folded"), [(("run1", "run2", "run3"), "run*"), (("4f0a2c", "b3d9", "77e1a"), "*")])
def test_a_sweep_keeps_the_digits_of_its_namespace(names, folded):
    lab = small()
    for name in names:
        submit(lab, f"Job lab2/{name}", "evals", "ann", 1)

    assert f"Job lab2/{folded} 3 jobs" in text(section(html_of(data_of(lab)), "line"))


def test_a_window_ends_when_its_pods_are_told_that_it_does():
    lab = Lab(tree(a=1), hosts(8))
    lab.wait(seconds=7)
    lab.submit("a", 8, on="h0")

    running = section(html_of(data_of(lab, time_step=1)), "running")

    assert re.findall('datetime="([^"]*)"', running) == ["2026-01-01T01:00:06Z"]


def test_a_shared_pool_shows_the_fleet_and_which_cluster_is_away():
    html = html_of(in_a_fleet(Lab(tree(a=1, b=3), hosts(8), b=100), west="<west>"))

    fleet = text(section(html, "fleet"))
    assert "east training 2 100 1,000 100% &lt;west&gt; last figures training 2 900 1,000 86%" in fleet
    assert re.search(r"a .*90.0% 25.0% 900 b .*10.0% 75.0% 100", fleet)
    assert "The usage of cluster &lt;west&gt; is not current" in html
    assert 'id="fleet"' not in html_of(data_of(small()))


def test_the_table_of_shared_pools_can_be_paged_and_is_in_a_search():
    data = in_a_fleet(Lab(tree(**{f"team-{number:02}": 1 for number in range(30)}), hosts(8)))

    assert "team-29" not in section(html_of(data), "fleet")
    assert "team-29" in section(html_of(data, fleet="2"), "fleet")
    assert "team-07" in section(html_of(data, q="team-07"), "fleet")


def test_a_pool_that_has_shrunk_to_nothing_is_no_fault():
    html = html_of(data_of(growing(4)), Timeline(0, 60, [{"training": Step()}] * 5))

    assert "grows when jobs need one" in section(html, "hosts")
    assert "It had no host in this time" in section(html, "usage")
