import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect, sync_playwright

from testkit.processes import wait_until
from testkit.servers import find_program
from testkit.service_client import TOKEN
from testkit.studies import PRICES, make_question_text

pytestmark = pytest.mark.slow

MARKUP = "</title></svg><script>document.title='ran'</script><img src=x onerror=alert(1)>"
CHROMIUM_OPTIONS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture
def page(require_program):
    """A browser page. Any script error or Content Security Policy violation fails the test."""
    program, errors = require_program(lambda: find_program("chromium")), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=CHROMIUM_OPTIONS)
        new_page = browser.new_context().new_page()
        new_page.on("pageerror", lambda error: errors.append(error))
        new_page.on(
            "console",
            lambda message: "Security Policy" in message.text and errors.append(message.text),
        )
        expect.set_options(timeout=30_000)
        yield new_page
        browser.close()
    assert not errors


def fits_all_viewports(page):
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        if page.evaluate("document.documentElement.scrollWidth") > width:
            return False
    return True


def test_a_report_works_offline_and_its_figures_can_be_saved(cli, study, page, tmp_path):
    cli("run", study(questions=9, personas=3, samples=20))
    cli("report", "pilot", "-o", path := tmp_path / "report.html")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(path.as_uri())
    assert requested == [path.as_uri()]
    assert fits_all_viewports(page)

    cards = page.locator(".question:visible")
    expect(cards).to_have_count(6)
    page.get_by_text("Show all 9 questions").click()
    expect(cards).to_have_count(9)
    page.get_by_label("Find a question").fill("NUMBER 7")
    expect(cards).to_have_count(1)

    with page.expect_download() as download:
        cards.locator(".save").click()
    assert download.value.suggested_filename == "q7.svg"
    svg = ElementTree.parse(download.value.path()).getroot()
    for expected_text in (make_question_text(7), "Strongly agree", "People", "simulated"):
        assert expected_text in " ".join(svg.itertext())
    assert len({bar.get("fill") for bar in svg.findall(".//{*}g/{*}rect")}) == 2


def test_markup_from_a_bank_or_a_model_stays_text(cli, study, simulator, serve, page, tmp_path):
    path = study(title=MARKUP, personas=2)
    bank = path.with_name("bank.csv")
    bank.write_text(
        bank.read_text().replace(make_question_text(0), MARKUP).replace("Disagree", "<img>")
    )
    simulator.configure(reply=f"Agree\n\n{MARKUP}\0", answering_model=MARKUP)
    run = cli("run", path, "--allow-unreadable", "--json").json["run"]["id"]
    cli("report", run, "-o", report := tmp_path / "report.html", "--disclosure", MARKUP)
    service = str(serve("--disclosure", MARKUP).base_url)

    paths = ("/", "/leaderboard", f"/runs/{run}", f"/runs/{run}/questions/0")
    for url in (report.as_uri(), *(service + path_suffix for path_suffix in paths)):
        page.goto(url)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
        assert page.title().endswith("Doxa")
        assert fits_all_viewports(page), url
    expect(page.locator("#replies td.as-typed").first).to_contain_text(rf"{MARKUP}\x00")


def test_pages_follow_a_run_to_its_pause_without_a_reload(study, simulator, spawn, serve, page):
    service = serve()
    page.goto(str(service.base_url))
    expect(page.get_by_text("No runs yet")).to_be_visible()
    simulator.configure(latency=0.5)
    limits = {"concurrency": 1, "choices_per_request": 1, "prices": PRICES, "budget_usd": 0.015}
    spawn("run", study(samples=500, max_output_tokens=16, **limits))
    page.get_by_role("link", name="pilot").click()
    expect(page.locator("#live .badge").first).to_have_text("running")
    simulator.configure()
    expect(page.locator("#live .notice")).to_contain_text("budget of $0.015")
    wait_until(lambda: not service.get("/api/runs").json()[0]["workers"])
    done = service.get("/api/runs").json()[0]["done"]
    expect(page.locator("#report")).to_contain_text(f"are from {done} of 2,000 samples")
    service.process.kill()
    expect(page.locator("#offline")).to_be_visible()


def test_signing_in_shows_what_a_gated_bank_withholds(cli, study, serve, page):
    path = study(questions=6)
    path.with_name("bank.toml").write_text('redistribution = "gated"')
    cli("run", path)
    service, bars = str(serve().base_url), page.locator("rect.people")
    page.goto(f"{service}/runs/pilot")
    expect(bars).to_have_count(0)
    page.get_by_role("link", name="Sign in").first.click()
    page.wait_for_url("**/sign-in")
    for token, outcome in (("wrong", "That is not the token"), (TOKEN, "Sign out")):
        page.locator("#token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()
    page.get_by_role("link", name="pilot").click()
    expect(bars).to_have_count(24)
    page.get_by_text("Sign out").click()
    expect(bars).to_have_count(0)
    page.goto(f"{service}/sign-in#{TOKEN}", wait_until="commit")
    expect(page).to_have_url(re.compile(r":\d+/$"))
    expect(page.get_by_text("Sign out")).to_be_visible()


@pytest.mark.parametrize("path", ["/runs/pilot", "/runs/pilot/questions/0"])
def test_signing_out_clears_every_other_tab(cli, study, serve, page, path):
    (study_path := study(questions=6)).with_name("bank.toml").write_text('redistribution = "gated"')
    cli("run", study_path)
    service = str(serve().base_url)
    page.goto(f"{service}/sign-in#{TOKEN}", wait_until="commit")
    expect(page.get_by_text("Sign out")).to_be_visible()
    other_tab = page.context.new_page()
    other_tab.goto(service + path)
    expect(other_tab.locator("rect.people").first).to_be_attached()

    page.get_by_text("Sign out").click()

    expect(other_tab.get_by_role("link", name="Sign in").first).to_be_visible()
    expect(other_tab.locator("rect.people")).to_have_count(0)


@pytest.mark.parametrize(("action", "visible_count"), [("search", 1), ("show all", 9)])
def test_a_report_in_use_gets_its_final_scores_with_the_final_status(
    study, simulator, spawn, serve, page, action, visible_count
):
    service = serve()
    simulator.configure(latency=0.5)
    spawn("run", study(questions=9, samples=200, concurrency=1, choices_per_request=1))
    wait_until(lambda: [run for run in service.get("/api/runs").json() if run["done"]])
    page.goto(f"{service.base_url}/runs/pilot")
    if action == "search":
        page.get_by_label("Find a question").fill("number 7")
    else:
        page.get_by_text("Show all 9 questions").click()
    expect(page.locator("#report")).to_contain_text("Incomplete.")

    simulator.configure()

    expect(page.locator("#live .badge").first).to_have_text("complete")
    report_text = page.locator("#report").inner_text()
    assert ("Incomplete." in report_text, "Of 1,800 samples" in report_text) == (False, True)
    expect(page.locator(".question:visible")).to_have_count(visible_count)
