"""The pages in real Chromium, opened from disk."""

import re
import shutil
from itertools import product

import pytest

from report.summaries import (
    OLD,
    audited,
    case,
    check,
    curve,
    history,
    hostile,
    matrix,
    one_check,
    suite,
    summary,
    trend,
)
from report.twelve_builds import make
from traingate.records.files import write_json, write_text
from traingate.records.results_folder import open_build
from traingate.report.index import write_index
from traingate.report.page import render_report

pytestmark = pytest.mark.browser
DESKTOP = {"width": 1280, "height": 720}
PHONE = {"width": 360, "height": 700}
with_and_without_scripts = pytest.mark.parametrize("scripts", [True, False])


@pytest.fixture(scope="module")
def tabs():
    """One with scripts and one without, shared: opening a tab takes longer than most tests."""
    api = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("needs Chromium")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield {scripts: browser.new_page(java_script_enabled=scripts) for scripts in (True, False)}


def long_names():
    long = "a_name_without_a_break_" * 3
    cases = [case({long: f"{long}{n}", "procs": n % 2}, nodes=[long], values={long: 1.0}) for n in range(6)]
    checks = [check(one, "fail", name=long, metric=long, used=2.0, curve=curve(), **OLD) for one in cases[1:]]
    checks += [check(one, "error", name="history_step_seconds", used=0.5) for one in cases]
    past = history("code", trends=[trend(suite=long, metric=long, builds=[long] * 20)])
    return summary(suite(cases, checks, name=long), suite([case()]), history=past, build=long, site=long)


def mixed():
    old, new, slow, unjudged, crashed = cases = [
        case({"n": n}, "crashed" if n == 4 else "ok") for n in range(5)
    ]
    checks = [
        check(old, "fail", name="parity_loss", hint="a new seed?", used=2.0, **OLD),
        check(new, "fail", name="parity_loss", used=9.0, news="new"),
        check(slow, name="parity_loss"),
        check(slow, "fail", name="history_time", trend=trend(metric="step_time"), **OLD),
        check(unjudged, "error", name="parity_loss"),
        check(crashed, "error", name="parity_loss"),
    ]
    lines = [{"case": one["id"], "steps": [1, 2], "values": [2.0, 1.0]} for one in (case({"n": 5}), old)]
    cases.append(case({"n": 5}))
    return summary(suite(cases, checks, lines={"loss": lines}), history=history(trends=[trend(False)]))


def examples():
    cases = [case(params) for params in matrix(batch=[32, 64], procs=[1, 2, 3], model=["a", "b"])]
    cases[0] = case(cases[0]["params"], "crashed", reason="the disk `scratch` is gone", **OLD)
    checks = [check(one, used=0.9) for one in cases[1:-2]]
    checks.append(check(cases[-2], "fail", name="history_time"))
    checks.append(check(cases[-1], "fail", used=3.0, curve=curve(), first_step=24, news="new"))
    past = history("code", trends=[trend()])
    grid = {
        "rows": ["embedding.weight", "blocks.1.norm.weight"],
        "steps": [1, 2],
        "used": [[0.1, None], [40, 2]],
    }
    large = [case(params) for params in matrix(batch=range(60), procs=range(30))]
    crashed = {"status": "crashed", "log_tail": "ModuleNotFoundError: No module named 'apex'"}
    return {
        "failing": summary(suite(cases, checks), suite([case()], name="smoke"), history=past),
        "hostile": hostile(),
        "audited": audited(),
        "passed": audited("pass"),
        "unjudged": audited("error"),
        "long": long_names(),
        "mixed": mixed(),
        "incomplete": summary(complete=False, reason="it was stopped"),
        "lost": one_check("error", "lost"),
        "flaky": one_check("fail", news="flaky"),
        "fixed": one_check("pass", news="fixed"),
        "known": one_check("skip", known="bad driver"),
        "located": one_check("fail", phase="reduction", first_step=1, grid=grid),
        "uncovered": summary(suite([case()], not_covered=["the reference: batch normalisation"])),
        "many": summary(*(suite([case(**crashed) if n % 2 else case()], name=f"s{n}") for n in range(60))),
        "large": summary(suite(large, [check(one, "fail", used=2.0) for one in large])),
    }


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    make(folder)
    folder /= "results"
    builds = examples()
    for name, build in builds.items():
        open_build(folder / name)
        write_json(folder / name / "summary.json", build)
        write_text(folder / name / "report.html", render_report(build))
    write_text(folder / "failing" / builds["failing"]["suites"][0]["cases"][-1]["logs"][0], "the whole log")
    write_index(folder)
    return folder


@pytest.fixture
def visit(tabs, results):
    """Opens a page, and afterwards demands that nothing was fetched, logged or run."""
    events = []
    listeners = dict.fromkeys(("console", "pageerror", "dialog"), lambda what: events.append(what))
    listeners["request"] = lambda request: request.is_navigation_request() or events.append(request)
    for tab, (event, listener) in product(tabs.values(), listeners.items()):
        tab.on(event, listener)

    def open_page(path, scripts=True, viewport=DESKTOP):
        page = tabs[scripts]
        page.goto("about:blank")
        page.set_viewport_size(viewport)
        page.emulate_media(media="screen", color_scheme="light")
        page.goto((results / path).as_uri())
        return page

    yield open_page
    for tab, (event, listener) in product(tabs.values(), listeners.items()):
        tab.remove_listener(event, listener)
    assert events == []


@with_and_without_scripts
def test_from_the_index_through_a_failing_cell_to_its_log(visit, scripts):
    page = visit("index.html", scripts)
    page.get_by_role("link", name="failing").click()
    assert "Failed" in page.inner_text("h1")
    tail = page.locator(".cases pre", has_text="last words of 64-3-b")
    assert not tail.is_visible()
    page.click(".heat a.fail.new")
    tail.wait_for(state="visible")
    page.locator(":target").get_by_role("link", name="rank0.log").click()
    page.wait_for_url("**/rank0.log")
    assert page.inner_text("body") == "the whole log"


@with_and_without_scripts
@pytest.mark.parametrize("path", ["hostile/report.html", "index.html"])
def test_hostile_text_stays_text(visit, path, scripts):
    page = visit(path, scripts)
    assert "<script>alert(1)</script>" in page.inner_text("main")
    assert page.locator("script").count() == 1
    assert page.locator("img, [onerror], a[href^='javascript:']").count() == 0


def test_a_real_builds_cell_leads_to_its_real_log(visit, traingate):
    traingate.write(
        "real.yaml",
        """
        matrix: {loss: [1, 9]}
        run: {command: [echo, "<b>loss</b> {{ loss }}"]}
        metrics: [{name: loss, pattern: '</b> (?P<value>.+)'}]
        checks: [{kind: bounds, metric: loss, below: 5}]
        """,
    )
    assert traingate("run", "real.yaml").returncode == 1
    page = visit(traingate.folder / "results/latest/report.html", scripts=False)
    page.click(".heat a.fail")
    page.locator(":target dd a").first.click()
    page.wait_for_url("**/logs/*")
    assert page.inner_text("body").strip() == "<b>loss</b> 9"


def first_screen(page):
    """The text that needs no scrolling."""
    return page.evaluate(
        """() => [...document.querySelectorAll("h1, h2, p, li, dd")]
            .filter(one => one.checkVisibility() && one.getBoundingClientRect().bottom <= innerHeight)
            .map(one => one.innerText.replace(/\\s+/g, " ")).join("\\n")"""
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("incomplete", ["Incomplete", "has not passed", "traingate run --build b9"]),
        ("lost", ["Did not pass", "1 of 1 case lost", "The cluster", "--rerun-failed"]),
        ("flaky", ["Failed", "flaky", "loss is 0.75"]),
        ("fixed", ["Passed", "fixed io/bounds_loss"]),
        ("known", ["Passed, with 1 known failure", "bad driver"]),
        ("located", ["update 1, reduction: ", "Error over tolerance"]),
        ("audited", ["update 18, reduction: ", "decoder.layers.1 (model.py:88)", "3 (stage 1, shard 1"]),
        ("passed", ["Passed", "an error of 0.01% would have shown", "no evaluation was reached"]),
        ("unjudged", ["Not judged", "out of memory", "smaller batch"]),
        ("uncovered", ["Passed", "not covered the reference: batch normalisation"]),
        ("many", ["30 of 30 cases crashed: ModuleNotFoundError", "traingate run io.yaml"]),
        ("large", ["1,800 of 1,800 checks failed", "traingate run io.yaml"]),
        (
            "b12",
            ["out of memory", "model=resnet50", "since b11, last good b10", "since b9", "--only resnet50"],
        ),
    ],
)
def test_the_first_screen_is_enough_and_a_phone_shows_it_whole(visit, name, words):
    page = visit(f"{name}/report.html")
    text = first_screen(page)
    assert [one for one in words if one not in text] == []
    page.set_viewport_size(PHONE)
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360


def test_the_new_crash_comes_first_with_a_link_to_its_log(visit):
    page = visit("b12/report.html", scripts=False)
    assert page.locator("section.suite h2").first.inner_text().startswith("models")
    page.locator(".card").first.get_by_role("link", name="The log of model=resnet50").click()
    page.wait_for_url("**/rank0.log")
    assert "CUDA out of memory" in page.inner_text("body")


def test_builds_lead_to_each_other(visit):
    page = visit("b12/report.html")
    assert not page.locator("[rel=next]").is_visible()
    for name, build in (("b9: failed", "b9"), ("previous", "b8"), ("next", "b9"), ("b8", "b8")):
        page.get_by_role("link", name=name, exact=True).first.click()
        page.wait_for_url(f"**/{build}/report.html#earlier")
    page.get_by_role("link", name="all builds").click()
    page.wait_for_url("**/index.html")
    assert "The last good build of local, weekly: b8" in page.inner_text("header")


def test_a_slowdown_has_its_plot_from_its_first_build_and_noise_is_no_news(visit):
    card = visit("b9/report.html").inner_text(".card figure")
    assert re.search(r"up [23]\d% in b9", card)
    assert "shifted" not in visit("b7/report.html").inner_text("main")


def test_only_a_copy_says_that_its_links_need_the_folder(visit, results, tmp_path):
    assert "mailed copy" not in visit("b12/report.html").inner_text("header")
    copy = shutil.copy(results / "b12/report.html", tmp_path)
    assert "/scratch/gate/results/b12" in visit(copy).inner_text("header")


def test_the_filter_finds_names_ids_news_and_reasons_and_survives_back(visit):
    page = visit("failing/report.html")
    assert "days ago" in page.inner_text(".stale")
    page.get_by_text("12 cases, with commands").click()
    rows = page.locator("#s0cases summary:visible")
    page.select_option("select", "used")
    assert [text.split()[0][1:] for text in rows.all_inner_texts()[:4]] == [
        "crashed",
        "failed",
        "failed",
        "passed",
    ]
    wanted = {
        "passed procs=3": 2,
        "history_time": 1,
        "64-2-b": 1,
        "still failing": 1,
        "disk gone": 1,
        "failed": 3,
    }
    for words, count in wanted.items():
        page.fill("input", words)
        assert rows.count() == count, words
    page.goto(page.url.replace("failing", "lost"))
    page.go_back()
    assert (page.input_value("input"), page.input_value("select"), rows.count()) == ("failed", "used", 3)


def test_the_filter_takes_states_and_news_for_what_they_are_and_a_crash_is_worst(visit):
    page = visit("mixed/report.html")
    page.get_by_text("6 cases, with commands").click()
    page.select_option("select", "used")
    wanted = {"": "421035", "new": "1", "seed": "0", "parity_loss failed": "4103", "parity passed": "2"}
    wanted |= {"history still failing": "2", "parity_loss still failing": "0", "not judged": "3"}
    for words, cases in wanted.items():
        page.fill("input", words)
        assert (
            "".join(page.locator("#s0cases summary b:visible").all_inner_texts()).replace("n=", "") == cases
        )


def test_totals_trends_and_colours_show_what_went_wrong(visit):
    page = visit("mixed/report.html")
    assert re.search(r"2 of 5 failed\W+2 of 5 not judged", page.inner_text(".totals"))
    assert "shifted from 10 to 12" in page.locator(".trends tr", has_text="step_time").text_content()
    failed, healthy = page.locator(".figures .legend path").evaluate_all(
        "paths => paths.map(path => getComputedStyle(path).stroke)"
    )
    assert failed == page.locator("h1 i").evaluate("one => getComputedStyle(one).backgroundColor") != healthy


def test_an_audit_shows_its_ranks_tensors_stages_and_every_update_on_a_phone(visit):
    page = visit("audited/report.html", scripts=False, viewport=PHONE)
    assert page.inner_text(".ranks .wrong").split() == ["✕", "rank", "3", "node7", "cuda:3"]
    cell = page.locator(".layers td.fail").last.bounding_box()
    assert cell["x"] + cell["width"] < PHONE["width"]
    page.get_by_text("All 19 tensors").first.click()
    assert "layers.18." in page.inner_text(".card .tensors")
    page.click(".heat a")
    entry = page.inner_text(".cases")
    assert "An effect: update 18" in entry and "Stage one" in entry
    assert "Adam" not in entry and page.locator(":target .tag.new").count() == 1


def test_links_and_buttons_have_names_of_their_own_and_no_backtick_shows(visit):
    page = visit("failing/report.html", viewport=PHONE)
    assert page.get_by_role("link", name="batch=64, procs=3, model=b: failed").count() == 1
    button = page.get_by_role("button", name="Copy: traingate run io.yaml --only 64-3-b").bounding_box()
    assert min(button["width"], button["height"]) >= 44
    assert "`" not in page.text_content("main")


@pytest.mark.parametrize("path", ["b12/report.html", "hostile/report.html", "long/report.html", "index.html"])
def test_on_a_phone_nothing_spills_over_the_edge_and_no_name_breaks(visit, path):
    page = visit(path, viewport=PHONE)
    page.evaluate("() => document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360
    broken = page.evaluate(
        """() => {
            const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
            const range = new Range(), found = [];
            const names = /(?<!\\S)[\\w=]{4,24}(?!\\S)/g;
            while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(names)) {
                range.setStart(texts.currentNode, word.index);
                range.setEnd(texts.currentNode, word.index + word[0].length);
                if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) found.push(word[0]);
            }
            return found;
        }"""
    )
    assert broken == []


def test_figures_follow_light_and_dark_and_print_is_light(visit):
    page = visit("failing/report.html")
    strokes = []
    for media, scheme in (("screen", "light"), ("screen", "dark"), ("print", "dark")):
        page.emulate_media(media=media, color_scheme=scheme)
        strokes.append(page.locator("figure path.k0").first.evaluate("path => getComputedStyle(path).stroke"))
    assert strokes[0] == strokes[2] != strokes[1]
