"""python -I -S __main__.py JOBFILE runs a job's cases.

Launchers call it with --shim FOLDER, and ranks with --private CASE_FOLDER START COMMAND...
"""

import os
import sys

if __name__ == "__main__":
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    if len(sys.argv) > 4 and sys.argv[1] == "--private":
        from traingate.launch.private import start

        os._exit(start.main(*sys.argv[2:]))
    if len(sys.argv) == 3 and sys.argv[1] == "--shim":
        from traingate.launch.shim import main
    elif len(sys.argv) == 2:
        from traingate.launch.runner import main
    else:
        print(f"usage: python {sys.argv[0]} JOBFILE", file=sys.stderr)
        sys.exit(2)
    os._exit(main(sys.argv[-1]))  # Tidying the interpreter would only cost time.
