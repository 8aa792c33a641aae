"""Secrets stay in a build's private files, and a rerun still has them."""

import json
import os
import shlex
import stat
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from building import planned
from report.summaries import one_check
from traingate.archive.reading import read_judging
from traingate.errors import UserError
from traingate.records.files import write_json
from traingate.records.redaction import Redactor, restored

S = "fake0a1b2c3d4e5f6"
SECRET = [
    *({name: S} for name in ("HF_TOKEN", "HF_TOKEN_RW", "WANDB_KEY", "PGPASSWORD", "MYSQL_PWD", "GH_PAT")),
    *({name: S} for name in ("AWS_SECRET_ACCESS_KEY", "SECRET_KEY_BASE", "apiKey", "run.env.NPM_AUTHTOKEN")),
    ["--hub_token", S],
    [f"--wandb-api-key={S}"],
    [f"logger.comet.api_key={S}"],
    ["--key", S],
    ["-H", f"Authorization: Bearer {S}"],
    ["--header", f"X-Api-Key: {S}"],
    ["curl", "-u", f"me:{S}"],
    [f"postgresql://me:{S}@db.example/runs"],
    [f"git+https://{S}@git.example/a.git"],
    [f"https://store.example/a.tar?se=2030&sig={S}&sp=r"],
    [f"https://hooks.slack.com/services/{S}"],
    ["--config", json.dumps({"hub": {"token": S}})],
    ["sh", "-c", f"wandb login {S} && HF_HOME=/a python t.py"],
    ["sh", "-c", f"export HF_TOKEN='{S}'; python t.py"],
    [f"--export=ALL,HF_TOKEN={S}"],
    {"AZURE": f"AccountName=a;AccountKey={S};Suffix=b"},
]
HARMLESS = [
    *(["--max_tokens", "512000000"], ["--tokenizer", "gpt2"], ["--tokenizer=bert0base0uncased"]),
    *(["--eos_token", "endoftext"], ["--token", "<|im_end|>"], ["--use_auth_token", "true"]),
    *(["--text_key", "content"], ["--token_file", "/etc/hub1"], ["--token-dropout", "0.125"]),
    *(["--token", "--fast"], ["--pass", "forward"], ["--patch_size", "16x16"], ["--author", "someone1"]),
    {"TOKENIZERS_PARALLELISM": "false", "PWD": "/home/me1", "SSH_AUTH_SOCK": "/tmp/ssh-a1b2c3d4e5f6g7/agent"},
    {"description": "Loss per token: stable. The token: rarely matters", "HF_TOKEN": "${HF_TOKEN}"},
    ["ssh://git@git.example/a.git", "seconds_per_token=1.25e-05", "python -c 'token = sample'"],
]


@pytest.mark.parametrize("data", SECRET)
def test_a_secret_is_hidden_where_it_was_given_and_where_it_is_echoed(data):
    hidden = Redactor(data).hide({"given": data, "log_tail": f"using {S}."})
    assert S not in json.dumps(hidden)
    assert hidden["log_tail"] == "using REDACTED."


@pytest.mark.parametrize("data", HARMLESS)
def test_other_words_stay(data):
    assert Redactor(data).hide(data) is data


@given(
    st.text(st.characters(min_codepoint=33, max_codepoint=255, categories=["L", "N", "P", "S"]), max_size=9)
)
def test_a_password_is_hidden_in_any_spelling_and_comes_back(middle):
    password = f"Xq7{middle}Zj9"
    words = ["--lr", "1", f"--password={password}", "--db-password", password]
    redactor = Redactor(words)
    for text in (shlex.join(words), json.dumps(words), repr(password), f"http://h/?a={quote(password, '')}"):
        assert "Xq7" not in redactor.hide(text) and "Zj9" not in redactor.hide(text)
    assert restored(redactor.hide(words), words) == words


def test_a_secret_that_was_cut_or_that_only_a_log_shows_is_hidden():
    redactor = Redactor({"HF_TOKEN": S})
    assert redactor.hide([f"{S[4:]} first", f"last {S[:12]}…"]) == ["REDACTED first", "last REDACTED…"]
    log = f"Namespace(api_key='0abc9xyz8', lr=0.1) hf_{'aB' * 17}\ninvalid token: expired"
    assert redactor.hide(log) == "Namespace(api_key='REDACTED', lr=0.1) REDACTED\ninvalid token: expired"


def test_a_poor_password_changes_no_verdict_or_name():
    summary = one_check("fail", message="fail: loss")
    check = Redactor({"A_PASSWORD": "fail", "B_PASSWORD": "loss"}).hide(summary)["suites"][0]["checks"][0]
    assert (check["verdict"], check["metric"], check["message"]) == ("fail", "loss", "REDACTED: REDACTED")


def test_an_axis_cannot_hold_a_secret(tmp_path):
    with pytest.raises(UserError, match=r"matrix\.t: holds a secret"):
        planned(tmp_path, f"matrix: {{t: [{S}]}}\nrun: {{command: [echo, --token, '{{{{ t }}}}']}}")


def test_an_earlier_releases_secrets_do_not_come_out_of_the_archive(tmp_path):
    summary = one_check("pass")
    summary["suites"][0] |= {
        "settings": {"run": {"env": {"HF_TOKEN": S}}},
        "overrides": {"--": f"--token {S}x"},
    }
    write_json(tmp_path / "old.json", summary)
    assert S not in json.dumps(read_judging(tmp_path / "old.json"))


def test_a_build_shows_no_secret_and_its_rerun_gets_them_all(traingate):
    traingate.write(
        "s.yaml",
        """
        run:
          env: {WANDB_API_KEY: fake0suite0secret, OTHER_TOKEN: "${ANY_NAME}"}
          command: [sh, -c, 'echo Error: $WANDB_API_KEY $HF_TOKEN $OTHER_TOKEN $GH_TOKEN "$@"; exit 1', sh]
        """,
    )
    traingate.write("config/config.yaml", "notify: [sh, -c, 'cat >sent']")
    inherited = {"ANY_NAME": "fake0named0secret", "GH_TOKEN": "fake0inherited0secret"}
    words = ["s.yaml", "--set", "run.env.HF_TOKEN=fake0set0secret", "--", "--hub_token", "fake0flag0secret"]
    calls = [traingate("run", "--build", "one", *words, env=inherited), traingate("report", "one")]
    calls += [traingate("plan", flag, *words) for flag in ("--json", "--yaml", "--commands")]
    calls.append(traingate("run", "--set", "hub_token:fake0typo0secret", "--build", "typo", "s.yaml"))
    rerun = shlex.split(traingate.summary("one")["suites"][0]["cases"][0]["rerun"])
    calls.append(traingate("run", "--build", "two", *rerun[2:]))
    assert [done.returncode for done in calls] == [1, 1, 0, 0, 0, 2, 1]
    assert "Error: REDACTED REDACTED REDACTED REDACTED --hub_token REDACTED" in calls[1].stdout
    assert not any("fake0" in done.stdout + done.stderr for done in calls)
    log = (traingate.folder / "results/two/cases/s/case/logs/main.rank0.log").read_text()
    assert log == "Error: fake0suite0secret fake0set0secret --hub_token fake0flag0secret\n"

    assert "crashed" in (traingate.folder / "sent").read_text()
    for path in (path for path in traingate.folder.rglob("*") if path.is_file() and path.name != "s.yaml"):
        if b"fake0" in path.read_bytes():
            assert any(not os.stat(p).st_mode & stat.S_IROTH for p in (path, *path.parents[:4])), path
    assert "fake0inherited" not in (traingate.folder / "results/one/plan.json").read_text()
