#!/bin/bash
# mpi_test.sh BUILD_DIR CASE: runs an unchanged MPI program with the drop-in preloaded.
set -euo pipefail

here=$(realpath "$(dirname "$0")")
root=$here/../../..
build=$(realpath "$1")
program=$build/tests/drop_in_test
preload=(env RINGLET_LOG=info "LD_PRELOAD=$build/bindings/mpi/libringlet_mpi.so")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
# MPI is our reference, and some of its algorithms fail when ranks pass different datatypes.
export OMPI_MCA_coll=^tuned,han,adapt MPIR_CVAR_ALLGATHERV_INTRA_ALGORITHM=brucks

on_hosts() { "$root/tests/support/launch" --placement "$1" -- "${preload[@]}" "${@:2}" 2>&1 | tee log; }

expect() { grep -Eq "$1" "${2-log}" || { echo "FAILED: no line matches: $1"; exit 1; }; }

expect_taken() { for call in "$@"; do expect "MPI_$call +[0-9]+ taken"; done; }

expect_all_routes() {
  expect_taken Barrier Allreduce Reduce Bcast Allgather{,v} Alltoall{,v} Gather{,v} Scatter{,v} \
    Reduce_scatter{,_block}
  expect 'MPI_Allreduce +4 passed on: an intercommunicator'
  expect 'MPI_Allreduce +8 passed on: a datatype or operator'
}

case $2 in
  rules)
    on_hosts 0010 "$program" --gtest_filter=-Huge.*
    expect_all_routes
    expect 'MPI_Bcast +4 passed on: an argument'
    ;;
  metrics)
    on_hosts 000 env "RINGLET_TRACE=$scratch/traces" "$program" --gtest_filter=Reductions.*
    jobs=(traces/*-rank0.json)
    [[ ${#jobs[@]} == 1 && -e ${jobs[0]/rank0/rank2} ]] || { echo "FAILED: not one job:" traces/*; exit 1; }
    ;;
  huge)
    on_hosts 000 "$program" --gtest_filter=Huge.*
    expect_taken Bcast
    ;;
  fallback)
    # shellcheck disable=SC2016 # Each rank's shell expands it.
    on_hosts 000 sh -c '[ "$OMPI_COMM_WORLD_RANK" != 1 ] || export RINGLET_TIMEOUT=soon; exec "$@"' sh \
      "$program" --gtest_filter=Reductions.*:Communicators.*
    expect 'warning: .*cannot start.*RINGLET_TIMEOUT'
    expect 'MPI_Allreduce +[0-9]+ passed on: Ringlet could not start'
    [[ $(grep -c warning log) == 1 && $(grep -c ' taken$' log) == 0 ]]
    # A firewall lets MPI through, and not Ringlet.
    [[ $(on_hosts 01 printenv TESTNET_HOSTS) == 2* ]] || exit 0
    wall='table inet wall { chain in { type filter hook input priority 0; tcp dport 29500-29599 drop; }; }'
    # shellcheck disable=SC2016
    on_hosts 010 env RINGLET_PORT=29500 sh -c 'nft "$1" && shift && exec "$@"' sh "$wall" "$program" --gtest_filter=Reductions.*
    expect 'warning: .*cannot connect.*10.77.0.2:29500'
    [[ $(grep -c warning log) == 1 && $(grep -c ' taken$' log) == 0 ]]
    ;;
  codec)
    on_hosts 010 env RINGLET_MPI_CODEC=int8 "$program" --gtest_filter=Codec.*
    expect_taken Allreduce Reduce_scatter{,_block}
    on_hosts 010 env RINGLET_MPI_CODEC=topk "$program" --gtest_filter=Codec.*
    expect 'warning: .*RINGLET_MPI_CODEC.*topk.* is sparse'
    on_hosts 010 env RINGLET_MPI_CODEC=int9 "$program" --gtest_filter=Codec.*
    expect 'warning: .*RINGLET_MPI_CODEC.*int9.*unknown name'
    on_hosts 010 env 'RINGLET_MPI_CODEC= Off' 'RINGLET_LOG=Info ' "$program" --gtest_filter=Reductions.*
    expect_taken Allreduce
    ;;
  hpcc)
    cp /usr/share/doc/hpcc/examples/_hpccinf.txt hpccinf.txt
    on_hosts 0011 env OPENBLAS_NUM_THREADS=1 hpcc
    expect '^Success=1' hpccoutf.txt
    expect_taken Allreduce Alltoall Barrier Bcast Reduce
    ;;
  mpi4py)
    preload=(env RINGLET_LOG=info "$build/cli/ringlet" exec --mpi --)
    on_hosts 0011 /usr/bin/python3 "$here/mpi4py_job.py"
    expect_taken Allreduce Bcast Allgatherv Alltoallv Gatherv Scatterv Barrier
    ;;
  openmpi | mpich)
    prefix=$("$root/scripts/conda-mpi" "$2")
    "$root/scripts/testnet" -- true || exit 77
    LDLIBS=-lgtest "$root/scripts/build-for-mpi" "$prefix" "$build" . "$here/drop_in_test.cpp"
    timeout 120 "$root/scripts/testnet" -- env OMPI_MCA_mpi_yield_when_idle=1 \
      "$prefix/bin/mpiexec" -host host0:2,host1:2 -n 4 \
      env RINGLET_LOG=info "LD_PRELOAD=$PWD/libringlet_mpi.so" ./drop_in_test --gtest_filter=-Huge.* \
      2>&1 </dev/null | tee log
    expect_all_routes
    ;;
  *) echo "unknown case: $2" >&2; exit 2 ;;
esac
