from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from report.summaries import case, check, hostile, one_check, suite, summary
from traingate.report.junit import junit_xml, startup_failure_xml


def parse(build):
    return ElementTree.fromstring(junit_xml(build).encode())


def outcomes(root):
    return {
        test.get("name"): [child.tag for child in test if child.tag != "system-out"]
        for test in root.iter("testcase")
    }


def test_each_case_and_check_is_a_test_with_errors_apart_from_failures():
    cases = [case({"n": n}, status) for n, status in enumerate(["ok", "ok", "crashed", "skipped"])]
    checks = map(check, cases, ["pass", "fail", "error", "skip"])
    root = parse(summary(suite(cases, list(checks))))
    assert outcomes(root) == {
        "run [n=0]": [],
        "run [n=1]": [],
        "run [n=2]": ["error"],
        "run [n=3]": ["skipped"],
        "bounds_loss [n=0]": [],
        "bounds_loss [n=1]": ["failure"],
        "bounds_loss [n=2]": ["error"],
        "bounds_loss [n=3]": ["skipped"],
    }
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["8", "1", "2", None]
    assert root.find("testsuite").get("skipped") == "2"
    assert root.find(".//skipped").get("message") == "it was skipped"
    for text in ("0.75", "last words of 1", "traingate run io.yaml --only 1"):
        assert text in root.find(".//failure").text


def test_names_are_unique_and_survive_a_reordered_matrix():
    twins = [case({"n": 1}), case({"n": "1"}, id="text")]
    assert len(outcomes(parse(summary(suite(twins))))) == 2
    names = [
        outcomes(parse(summary(suite([case(params)])))) for params in ({"a": 1, "b": 2}, {"b": 2, "a": 1})
    ]
    assert names[0] == names[1]


@pytest.mark.parametrize(
    "build",
    [
        summary(),
        summary(complete=False),
        summary(suite([case(status="skipped")])),
        summary(suite([case()]), complete=False),
        summary(suite([case()]), verdict="error"),
        summary(suite([case()], verdict="error", reason="no data")),
    ],
)
def test_a_build_that_did_not_pass_has_an_error_though_no_check_failed(build):
    assert ["error"] in outcomes(parse(build)).values()


def test_a_known_failure_is_skipped_and_says_so():
    root = parse(one_check("skip", known="bad driver, until 2030-01-01"))
    assert root.find(".//skipped").get("message").startswith("Known failure (bad driver")
    assert (root.get("failures"), root.get("errors")) == ("0", "0")
    assert "Now passes" in "".join(parse(one_check("pass", known="bad driver")).itertext())


@given(st.text(st.characters(max_codepoint=0xA0) | st.sampled_from("\ud800\ufffe\uffff\U0001f600")))
def test_any_text_makes_valid_xml(text):
    crashed = case({text: text}, "crashed", reason=text, log_tail=text)
    assert parse(summary(suite([crashed], name=text))).get("errors") == "1"
    assert ElementTree.fromstring(startup_failure_xml(text).encode()).find(".//error") is not None


def test_markup_stays_text():
    root = parse(hostile())
    assert root.find(".//script") is None
    assert "<script>alert(1)" in root.find(".//failure").text
