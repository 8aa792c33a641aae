# bash activate.sh modules NAME... -- COMMAND...
# bash activate.sh conda PREFIX -- COMMAND...
# The names here are long because the scripts that this sources share them.
traingate_kind=$1 traingate_names=()
shift
while [ "$1" != -- ]; do traingate_names+=("$1") && shift; done
shift
traingate_command=("$@")
set --

if [ "$traingate_kind" = modules ]; then
  # Under cron and in batch jobs no profile has defined `module`.
  for traingate_script in "${MODULESHOME:-/usr/share/modules}/init/bash" /etc/profile.d/{modules,lmod,z00_lmod}.sh; do
    if ! type module &>/dev/null && [ -r "$traingate_script" ]; then
      . "$traingate_script"
      # Some do nothing inside a job, which they know by the scheduler's variables. So hide those.
      type module &>/dev/null || eval "$(env -i HOME="$HOME" PATH="$PATH" ${MODULEPATH+"MODULEPATH=$MODULEPATH"} \
        ${LD_LIBRARY_PATH+"LD_LIBRARY_PATH=$LD_LIBRARY_PATH"} bash -c '. "$0" >&2; export -p; declare -f' "$traingate_script")"
    fi
  done
  if ! module load "${traingate_names[@]}"; then
    echo "traingate: could not load the modules: ${traingate_names[*]}" >&2
    exit 127
  fi
elif [ "${PATH%%:*}" != "${traingate_names[0]}/bin" ] || [ "$CONDA_PREFIX" != "${traingate_names[0]}" ]; then
  # Else the launcher has activated it already.
  export CONDA_PREFIX=${traingate_names[0]}
  export PATH=$CONDA_PREFIX/bin:$PATH
  unset PYTHONHOME
  for traingate_script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
    if [ -r "$traingate_script" ]; then . "$traingate_script"; fi
  done
fi
exec -- "${traingate_command[@]}"
