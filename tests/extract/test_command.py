import pytest

HEADER = "metric,step,rank,instance,value\n"


def test_detects_prints_in_file_order_and_reads_its_own_output(traingate):
    traingate.write("log", "[rank1]:step=1 loss=0.5 acc=97%\n" + "step=2 instance=a loss=nan\n" * 2)
    done = traingate("extract", "log")
    assert done.stdout == HEADER + "loss,1,1,,0.5\nacc,1,1,,97.0\n" + "loss,2,,a,nan\n" * 2
    assert (done.returncode, done.stderr) == (0, "format: pairs\nstep: step\n")
    traingate.write("again.csv", done.stdout)
    assert traingate("extract", "again.csv").stdout == done.stdout


def test_text_stays_text_in_a_spreadsheet(traingate):
    traingate.write("log", "=cmd(1,2) -3\n" * 2)
    done = traingate("extract", "log", "--name", "@100%", "--pattern", r"(?P<instance>\S+) (?P<value>\S+)")
    assert done.stdout == HEADER + "'@100%,,,\"'=cmd(1,2)\",-3.0\n" * 2


def test_name_keeps_one_metric(traingate):
    traingate.write("log", "loss=1 acc=2\n" * 2)
    assert traingate("extract", "log", "--name", "acc").stdout == HEADER + "acc,,,,2.0\n" * 2


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["log", "--name", "los"], 1, "did you mean 'loss'"),
        (["log", "--format", "megatorn"], 2, "did you mean 'megatron'"),
        (["log", "--pattern", "loss=(.*)"], 2, "needs a group named value"),
        (["absent"], 2, "absent: No such file"),
        (["prose"], 2, "try --pattern"),
    ],
)
def test_messages(traingate, arguments, status, message):
    traingate.write("log", "loss=1\n")
    traingate.write("prose", "nothing to see\n")
    done = traingate("extract", *arguments)
    assert done.returncode == status and message in done.stderr
