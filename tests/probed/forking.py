"""Imports PyTorch once, and then starts each requested stage's ranks as forks, with the probe on."""

import json
import os
import runpy
import sys
import traceback


def run_rank(command, folder, variables):
    from traingate_probe.attach import attach
    from traingate_probe.options import Options

    os.chdir(folder)
    os.dup2(2, 1)
    os.environ.update(variables)
    os.makedirs(Options().folder, exist_ok=True)
    attach(Options())
    sys.argv = command[1:]
    runpy.run_path(command[1], run_name="__main__")


def serve():
    import atexit

    import torch
    import torch._dynamo  # An optimizer imports it, which takes longer than a run.

    torch.set_num_threads(1)
    while line := sys.stdin.readline():
        command, folder, ranks = json.loads(line)
        children = []
        for variables in ranks:
            if not (child := os.fork()):
                try:
                    run_rank(command, folder, variables)
                    atexit._run_exitfuncs()
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            children.append(child)
        print(json.dumps([os.waitpid(child, 0)[1] for child in children]), flush=True)


if __name__ == "__main__":
    serve()
