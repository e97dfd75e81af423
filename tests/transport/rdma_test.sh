#!/bin/bash
# rdma_test.sh JOB_TEST ONE_EVENT: runs the RDMA tests in an emulated machine with soft-RoCE.
set -euo pipefail

scripts=$(dirname "$0")/../../scripts
"$scripts/install-deps" --rdma
job_test=$1
run() {
  timeout 800 "$scripts/rdmavm" -- env LD_LIBRARY_PATH="${LD_LIBRARY_PATH-}" TEST_DEADLINE=200 "$@" \
    "$job_test" --gtest_filter='Rdma*'
}

echo "== Reliable connections, as on a real device"
run LD_PRELOAD="$2" UCX_TLS=rc_verbs,ud_verbs
echo "== Datagrams, which Ringlet takes on soft-RoCE"
run
