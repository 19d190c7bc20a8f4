import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import ask, register_refund, token_for
from tests.support.installation import answers
from tests.support.sessions import begin


def test_metrics_count_what_is_stored_and_need_a_persons_token(db, client):
    register_refund()
    sessions = [begin("refund", order_id=str(number)) for number in range(3)]
    ask(sessions[0].id)

    def scrape(token):
        return client.get("/metrics", headers={"Authorization": f"Bearer {token}"})

    families = text_string_to_metric_families(scrape(token_for("prometheus", "viewer")).text)
    figures = {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}
    assert figures["controlplane_sessions", "queued", "refund"] == 2
    assert figures["controlplane_sessions", "failed", "refund"] == 0
    assert figures["controlplane_open_pauses", "approval"] == 1
    assert figures["controlplane_effects_held",] == 0
    assert scrape("wrong").status_code == 401
    assert scrape(token_for("agent", workflows=["refund"])).status_code == 403


def test_without_its_database_a_web_process_is_alive_but_not_ready(installation):
    web = installation.web()
    installation.stop_postgres()
    unready = httpx.get(f"{web.url}/readyz", trust_env=False, timeout=60)
    assert (unready.status_code, unready.text) == (503, "database unavailable\n")
    assert answers(f"{web.url}/healthz")
    installation.start_postgres()
    web.wait_until(lambda: answers(f"{web.url}/readyz"), "it was ready again")
