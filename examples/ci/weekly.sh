#!/bin/bash
# One unattended build, for cron or a CI agent. It needs nothing from the caller's environment.
#
#   weekly.sh WORKFLOW_FOLDER [more flags of `traingate run`]
#
# Edit these three lines for your cluster. `traingate doctor --tier weekly` tries them.
venv=${TRAINGATE_VENV:-$HOME/traingate/.venv}  # where traingate is installed
trainer_bin=${TRAINGATE_TRAINER_BIN:-$HOME/train/.venv/bin}  # holds the `python` of your trainers
slurm_bin=${TRAINGATE_SLURM_BIN:-/usr/bin}

set -euo pipefail
export PATH=$trainer_bin:$slurm_bin:/usr/local/bin:/usr/bin:/bin:$venv/bin
export LANG=${LANG:-C.UTF-8}
if [ "${1:-}" = --print-paths ]; then
  printf '%s\n' "$venv/bin/traingate" "$PATH"
  exit
fi

cd "${1:?usage: weekly.sh WORKFLOW_FOLDER [FLAGS]}"
shift

# With exec, the signal that stops this script reaches traingate, which cancels its jobs and reports.
exec "$venv/bin/traingate" run --profile slurm --tier weekly --deadline 20h "$@"
