"""`traingate run` for calibrate and bisect, whose builds are not archived and notify nobody."""

import argparse
import sys

from traingate.commands import run_command
from traingate.errors import UserError

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="traingate run", allow_abbrev=False)
    run_command.add_arguments(parser)
    arguments = run_command.parse(parser, sys.argv[1:])
    arguments.archive_when, arguments.notify = {"users": []}, ["true"]
    try:
        sys.exit(run_command.main(arguments))
    except (UserError, OSError) as error:
        print(f"traingate: {error}", file=sys.stderr)
        sys.exit(2)
