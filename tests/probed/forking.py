"""Runs in the trainer's Python. It imports PyTorch once, and forks the ranks of each stage that it is sent.

A request is a line of JSON: command, cwd, env, ranks and log. The answer is the ranks' exit statuses.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import socket
import sys
import time
import traceback

import torch._dynamo
import torch.distributed.fsdp
import torch.distributed.optim
import torch.distributed.tensor.parallel

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "..", "scripts"))


def be_a_rank(request, rank, port):
    log = os.open(f"{request['log']}.rank{rank}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.chdir(request["cwd"])
    os.environ.update(request["env"], RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(request["ranks"]))
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), GLOO_SOCKET_IFNAME="lo")
    atexit._clear()
    torch.seed()
    if "TRAINGATE_PROBE" in os.environ:
        from traingate_probe import entry

        entry.enter()
    sys.argv, sys.path[0], status = request["command"], os.path.dirname(request["command"][0]), 0
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as ending:
        status = int(bool(ending.code))
    except BaseException as error:
        traceback.print_exc()
        sys.last_value, status = error, 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(status)


def run(request):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    alive = [os.fork() or be_a_rank(request, rank, port) for rank in range(request["ranks"])]
    statuses, deadline = [], time.monotonic() + request["seconds"]
    while alive:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid:
            alive.remove(pid)
            statuses.append(os.waitstatus_to_exitcode(status))
        elif any(statuses) or time.monotonic() > deadline:
            for pid in alive:
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
    return statuses


if __name__ == "__main__":
    gc.freeze()
    for line in sys.stdin:
        print(json.dumps(run(json.loads(line))), flush=True)
