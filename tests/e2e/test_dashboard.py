from playwright.sync_api import expect

from e2e.stack.waiting import eventually
from e2e.stack.web import direct_session
from tests.browser.chromium import chromium


def test_the_page_shows_the_live_cluster_and_loads_nothing_else(lab, replicas):
    url = replicas.started["controller"].page
    lab.add_hosts(1)
    lab.commit({"a": 1, "b": 1}, usageWindow="60s")
    lab.until_running(lab.submit("train", "a", 8, "1h"))
    lab.until_told(lab.submit("huge", "b", 16), "NeverFits")
    eventually(lambda: "<title>a</title>" in direct_session().get(url).text, "usage from Prometheus in the chart")

    with chromium() as browser:
        page, requests, complaints = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        response = page.goto(url)
        page.get_by_label("Filter").fill("neverfits")
        expect(page.locator("#hosts .map")).to_contain_text("Windows end in")
        page.keyboard.press("Enter")
        page.wait_for_url("**q=**")

        expect(page.locator("#line .name")).to_have_text([f"Job {lab.name}/huge"])
        assert response.headers["content-security-policy"].startswith("default-src 'none'")
    assert (requests, complaints) == ([url, f"{url}?q=neverfits"], [])
    assert direct_session().get(url, headers={"Host": "example.test"}).status_code == 403
    assert direct_session().get(replicas.started["controller"].url).status_code == 404
