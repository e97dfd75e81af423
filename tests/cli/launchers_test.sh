#!/bin/bash
# launchers_test.sh BUILD_DIR CASE: starts jobs under a launcher other than Open MPI's.
# shellcheck disable=SC2016 # The ranks' shells expand the quoted variables.
set -euo pipefail

build=$(realpath "$1") root=$(realpath "$(dirname "$0")/../..")
if [[ -z ${TESTNET_HOSTS-} ]]; then
  case $2 in
    mpich) MPI_PREFIX=$("$root/scripts/conda-mpi" mpich) ;;
    intel) MPI_PREFIX=$("$root/perf/race/install-intel-mpi") ;;
    slurm) "$root/scripts/install-deps" --slurm ;;
  esac
  export MPI_PREFIX
  "$root/scripts/testnet" -- true || exit 77
  exec timeout 300 "$root/scripts/testnet" -- "$0" "$@" </dev/null
fi
# shellcheck source=tests/cli/checks.sh
source "$root/tests/cli/checks.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ringlet=$build/cli/ringlet
job=("$build/tests/ranks_seen")
show=("$ringlet" exec -- sh -c 'echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $MASTER_ADDR')
placed='0/4 0/2 10.77.0.1,1/4 1/2 10.77.0.1,2/4 0/2 10.77.0.1,3/4 1/2 10.77.0.1'

# expect_output TEXT COMMAND...: the command succeeds, and its sorted lines are these.
expect_output() {
  local output
  output=$("${@:2}") || fail "${*:2} failed: $output"
  same "$1" "$(sort <<<"$output" | paste -sd,)"
}

# one_job LAUNCHER...: both init and exec see one job of four ranks.
one_job() {
  expect_output '4 ranks' "$@" "${job[@]}"
  expect_output '4 ranks' "$@" "$ringlet" exec -- "${job[@]}"
}

# by_hand RANK_VARIABLE VARIABLE=VALUE... COMMAND...: two ranks on each host.
by_hand() {
  local ranks=()
  for rank in 0 1 2 3; do
    testnet on "host$((rank / 2))" env "$1=$rank" "${@:2}" &
    ranks+=($!)
  done
  for rank in "${ranks[@]}"; do wait "$rank" || return; done
}

case $2 in
  variables)
    echo "torchrun's variables, inside a Slurm step of one task a host"
    one_job by_hand RANK WORLD_SIZE=4 MASTER_ADDR=host0 MASTER_PORT=29500 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0
    echo "a Slurm step's variables"
    step=(by_hand SLURM_PROCID SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 'SLURM_STEP_NODELIST=ho[st,x][0-1],spare')
    one_job "${step[@]}"
    expect_output "$placed" "${step[@]}" "${show[@]}"
    expect_output '1 ranks' env SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0 "${job[@]}"
    echo "a Kubernetes indexed job's variables"
    pods=(by_hand JOB_COMPLETION_INDEX RINGLET_SIZE=4 RINGLET_RENDEZVOUS=host0:29500)
    one_job "${pods[@]}"
    one_job by_hand JOB_COMPLETION_INDEX WORLD_SIZE=4 MASTER_ADDR=host0
    expect_output "$placed" "${pods[@]}" "${show[@]}"
    refused 1 'also set RINGLET_SIZE' env JOB_COMPLETION_INDEX=0 "${job[@]}"
    expect_output '1 ranks' env JOB_COMPLETION_INDEX=3 RINGLET_SIZE=1 "${job[@]}"
    echo "variables that say one rank, among others that say more"
    refused 1 SLURM_STEP_NUM_TASKS=4 env RANK=0 WORLD_SIZE=1 MASTER_ADDR=host0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=1 "${job[@]}"
    refused 1 WORLD_SIZE=4 env RANK=1 WORLD_SIZE=4 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 "${job[@]}"
    echo "a PMI server that is not there"
    refused 1 'no PMI server answers' env PMI_PORT=host0:1 PMI_ID=0 "${job[@]}"
    refused 1 'PMI_SIZE=2' env PMI_FD=1 PMI_RANK=0 PMI_SIZE=2 "${job[@]}"
    ;;
  mpich | intel)
    mpiexec=("$root/tests/support/mpiexec" "$MPI_PREFIX" 2)
    cc -I"$root/include" -I"$MPI_PREFIX/include" "$root/tests/cli/beside_mpi.c" -o "$work/both" \
      -L"$build" -lringlet -L"$MPI_PREFIX/lib" -lmpi -Wl,-rpath,"$build:$MPI_PREFIX/lib" -Wl,--allow-shlib-undefined
    ways=('')
    if [[ $2 == mpich ]]; then ways+=(-pmi-port); fi
    for MPIEXEC_OPTIONS in "${ways[@]}"; do
      echo "mpiexec $MPIEXEC_OPTIONS"
      export MPIEXEC_OPTIONS
      one_job "${mpiexec[@]}"
      expect_output "$placed" "${mpiexec[@]}" "${show[@]}"
      for first in mpi ringlet; do
        echo "a program that also uses MPI, and starts $first first"
        expect_output '4 and 4 ranks' "${mpiexec[@]}" "$work/both" $first
        expect_output '4 and 4 ranks' "${mpiexec[@]}" "$ringlet" exec -- "$work/both" $first
      done
      echo "ranks are never confused as the connection passes from one program to the next"
      for _ in {1..20}; do expect_output '4 and 4 ranks' "${mpiexec[@]}" "$ringlet" exec -- "$work/both" mpi; done
      echo "a rank that ends early does not end the others"
      expect_output late,late,late "${mpiexec[@]}" "$ringlet" exec -- sh -c '[ $RANK = 0 ] || { sleep 1; echo late; }'
    done
    ;;
  slurm)
    # shellcheck source=tests/support/slurm.sh
    source "$root/tests/support/slurm.sh"
    start_slurm "$work"
    for plugin in none pmi2 pmix; do
      echo "srun --mpi=$plugin"
      one_job srun -N2 -n4 --mpi=$plugin
      expect_output "$placed" srun -N2 -n4 --mpi=$plugin "${show[@]}"
    done
    echo "a batch script is one process"
    sbatch --quiet --wait -N2 -n4 --output "$work/out" --wrap "${job[0]}; srun ${job[0]}"
    expect_output '1 ranks,4 ranks' cat "$work/out"
    ;;
  *) fail "unknown case: $2" ;;
esac
