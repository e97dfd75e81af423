#!/bin/bash
# mpi_test.sh BUILD_DIR CASE: runs an unchanged MPI program with the drop-in preloaded.
set -euo pipefail

here=$(realpath "$(dirname "$0")")
root=$here/../../..
build=$(realpath "$1")
program=$build/tests/bindings/mpi/drop_in_test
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
  expect_taken Barrier {Bcast,Allgather{,v},Alltoall{,v,w},Gather{,v},Scatter{,v}}{,_init} \
    {Allreduce,Reduce,Reduce_scatter{,_block},Scan,Exscan}{,_init} \
    I{bcast,allgather{,v},alltoall{,v,w},gather{,v},scatter{,v},allreduce,reduce,scan,exscan}
  expect 'MPI_Allreduce +4 passed on: an intercommunicator'
  expect 'MPI_Iallreduce +[0-9]+ passed on: a datatype or operator'
}

# fortran COMPILER RUN...: builds the Fortran program for each of the three bindings, and runs it.
fortran() {
  for binding in MPIF_H USE_MPI ${f08-USE_MPI_F08}; do
    $1 -w -fallow-argument-mismatch -D"$binding" "$here/job.F90" -o job
    "${@:2}" ./job
    expect_taken Allreduce Allgather Alltoallw Bcast Barrier Iallreduce Ibarrier Allreduce_init
    if grep 'passed on' log; then exit 1; fi
  done
}

# other_mpi COMMAND...: runs it under $prefix's mpiexec, on two hosts.
other_mpi() {
  timeout 300 "$root/scripts/testnet" -- "$here/../../support/mpiexec" "$prefix" "${ranks-2}" \
    env RINGLET_LOG=info "LD_LIBRARY_PATH=$PWD:$prefix/lib" "$build/cli/ringlet" exec --mpi -- "$@" \
    2>&1 </dev/null | tee log
}

case $2 in
  rules)
    on_hosts 0010 "$program" --gtest_filter=-Huge.*:Devices.*
    expect_all_routes
    expect 'MPI_Bcast +4 passed on: an argument'
    ;;
  fortran) fortran "mpif90 -DOPEN_MPI_$(mpirun --version | grep -om1 '[0-9]' | head -1)" on_hosts 010 ;;
  devices)
    on_hosts 000 "$program" --gtest_filter=Devices.*
    expect 'warning: a buffer is not in host memory'
    expect 'MPI_Allreduce +3 passed on: .*device'
    # A stand-in for the driver, and for an MPI that says that it supports it.
    cc -shared -x c - -Wl,-soname,libcuda.so.1 -o driver.so <<<'int MPIX_Query_cuda_support(void) { return 1; }'
    preload[-1]+=:$PWD/driver.so
    on_hosts 000 "$program" --gtest_filter=Devices.*
    for call in Allreduce{,_init} Iallreduce; do expect "MPI_$call +6 passed on: .*device"; done
    expect 'MPI_Allreduce +6 taken'
    ;;
  report)
    # shellcheck disable=SC2016 # Each rank's shell expands it.
    on_hosts 010 sh -c '[ "$OMPI_COMM_WORLD_RANK" = 2 ] || export RINGLET_LOG=off; exec "$@"' sh \
      "$program" --gtest_filter=Memory.*
    expect 'MPI_Allreduce +6 taken'
    ;;
  unknown)
    cp "$build/bindings/mpi/libringlet_mpi.so" .
    preload[-1]=LD_PRELOAD=$PWD/libringlet_mpi.so
    on_hosts 0011 /usr/bin/python3 "$here/mpi4py_job.py"
    expect 'warning: MPI runs its own collectives, since Ringlet has no build for .*libmpi'
    on_hosts 000 "$program" '--gtest_filter=Moves.*/[5-9]:Reductions.Give*'
    ;;
  tool)
    mpicc -shared -fPIC -x c - -o tool.so <<<'#include <mpi.h>
      int MPI_Wait(MPI_Request* request, MPI_Status* status) { return PMPI_Wait(request, status); }'
    preload[-1]=${preload[-1]/=/=$PWD/tool.so:}
    on_hosts 000 "$program" --gtest_filter=Reductions.Give*
    expect_taken Allreduce
    expect 'MPI_Iallreduce +[0-9]+ passed on: a tool'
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
  openmpi | mpich | intel | abi)
    if [[ $2 == intel ]]; then prefix=$("$root/perf/race/install-intel-mpi"); else prefix=$("$root/scripts/conda-mpi" "${2/abi/mpich}"); fi
    "$root/scripts/testnet" -- true || exit 77
    printf '#include "%s"\n' "$here"/*.cpp >drop_in_test.cpp
    options=()
    if [[ $2 == abi ]]; then options=(--abi); fi
    LDLIBS='-lgtest -O0' "$root/scripts/build-for-mpi" "${options[@]}" "$prefix" "$build" . drop_in_test.cpp
    # Some tests are left out: an MPI that never yields its core is slow to compute the reference
    # results when there are more ranks than cores.
    other_mpi ./drop_in_test '--gtest_filter=-Huge.*:Devices.*:Revoking.*:Moves.*/1?'
    expect_all_routes
    [[ $2 != abi ]] || exit 0
    if [[ $2 == intel ]]; then # It has no mpi_f08 for gfortran.
      f08='' fortran "gfortran -I$prefix/include/mpi/gfortran/11.1.0 -I$prefix/include -L$prefix/lib -Wl,--no-as-needed -lmpifort -lmpi" other_mpi
    else
      compiler=$("$root/scripts/conda-mpi" gfortran)/bin/gfortran
      OMPI_FC=$compiler MPICH_FC=$compiler fortran "$prefix/bin/mpif90" other_mpi
    fi
    /usr/bin/python3 -m venv --system-site-packages python
    python/bin/pip install --quiet --ignore-installed 'mpi4py>=4.1'
    other_mpi python/bin/python "$here/mpi4py_job.py"
    expect_taken Allreduce Bcast Iallreduce
    ;;&
  mpich)
    other_mpi ./drop_in_test --gtest_filter=Revoking.*
    # Without a build for this MPI, the job is still one job.
    rm libringlet_mpi_mpich.so
    other_mpi python/bin/python "$here/mpi4py_job.py"
    expect 'warning: .*no build for'
    ;;
  openmpi)
    OMPI_CC=cc "$prefix/bin/mpicc" "$here/ulfm_job.c" -o ulfm_job
    MPIEXEC_OPTIONS='--with-ft ulfm' other_mpi ./ulfm_job || true # One rank is killed.
    [[ $(grep -c '3 ranks go on' log) == 3 ]]
    ;;
  intel)
    for suite in MPI1 NBC; do
      ranks=1 other_mpi "$prefix/bin/IMB-$suite" -iter 10 -msglog 0:20 -time 1
      expect 'All processes entering MPI_Finalize'
    done
    expect_taken Iall{reduce,gather{,v},toall{,v}} Ibarrier
    ;;
  *) echo "unknown case: $2" >&2; exit 2 ;;
esac
