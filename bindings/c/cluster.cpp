// The C interface: the cost model.
#include <ringlet/cluster.h>
#include <ringlet/cluster.hpp>

#include "bindings/c/call.hpp"
#include "bindings/c/errors.hpp"

using namespace ringlet;
using namespace ringlet::c;

struct ringlet_cluster {
  Cluster value;
};

namespace {

const Cluster& cluster_in(const ringlet_cluster* handle) {
  return required(handle, "cluster")->value;
}
double& seconds_at(double* place) { return *required(place, "place for the seconds"); }

Call priced_call(const ringlet_cluster* cluster, const ringlet_call* call, size_t call_size) {
  return to_call(cluster_in(cluster), read_sized(required(call, "call"), call_size));
}

}  // namespace

ringlet_code ringlet_cluster_of(const ringlet_communicator* communicator,
                                ringlet_cluster** cluster) {
  return guarded([&] { hand_out(cluster, [&] { return Cluster(unwrap(communicator)); }); });
}

ringlet_code ringlet_cluster_create_sized(const ringlet_blueprint* blueprint, size_t blueprint_size,
                                          ringlet_cluster** cluster) {
  const auto text = [](const char* given) { return given == nullptr ? "" : given; };
  const auto count = [](int given) { return given == 0 ? 1 : given; };
  return guarded([&] {
    hand_out(cluster, [&] {
      const ringlet_blueprint b = read_sized(required(blueprint, "blueprint"), blueprint_size);
      return Cluster({b.hosts, count(b.ranks_per_host), count(b.slices), text(b.pod),
                      text(b.topology), text(b.profile), text(b.machine)});
    });
  });
}

ringlet_code ringlet_cluster_subset(const ringlet_cluster* cluster, const int* ranks, size_t count,
                                    bool alongside, ringlet_cluster** part) {
  return guarded([&] {
    hand_out(part, [&] {
      return cluster_in(cluster).subset({required(ranks, "list of ranks"), count}, alongside);
    });
  });
}

void ringlet_cluster_free(ringlet_cluster* cluster) { delete cluster; }

ringlet_code ringlet_cluster_size(const ringlet_cluster* cluster, int* size) {
  return guarded([&] { *required(size, "place for the size") = cluster_in(cluster).size(); });
}

ringlet_code ringlet_cluster_host_of(const ringlet_cluster* cluster, int rank, int* host) {
  return guarded(
      [&] { *required(host, "place for the host") = cluster_in(cluster).host_of(rank); });
}

ringlet_code ringlet_cluster_slice_of(const ringlet_cluster* cluster, int rank, int* slice) {
  return guarded(
      [&] { *required(slice, "place for the slice") = cluster_in(cluster).slice_of(rank); });
}

ringlet_code ringlet_cluster_estimate_sized(const ringlet_cluster* cluster,
                                            const ringlet_call* call, size_t call_size,
                                            size_t place, const char** algorithm, double* seconds) {
  return guarded([&] {
    const auto all = cluster_in(cluster).estimate(priced_call(cluster, call, call_size));
    const Estimate estimate = place < all.size() ? all[place] : Estimate{};
    // A literal, or null.
    *required(algorithm, "place for the algorithm") = estimate.algorithm.data();
    seconds_at(seconds) = estimate.seconds;
  });
}

ringlet_code ringlet_cluster_lower_bound_sized(const ringlet_cluster* cluster,
                                               const ringlet_call* call, size_t call_size,
                                               double* seconds) {
  return guarded([&] {
    seconds_at(seconds) = cluster_in(cluster).lower_bound(priced_call(cluster, call, call_size));
  });
}

ringlet_code ringlet_cluster_exchange_time(const ringlet_cluster* cluster,
                                           const ringlet_transfer* transfers, size_t count,
                                           double* seconds) {
  return guarded([&] {
    if (count > 0) required(transfers, "list of transfers");
    std::vector<Transfer> all(count);
    for (size_t i = 0; i < count; ++i)
      all[i] = {transfers[i].from, transfers[i].to, transfers[i].bytes};
    seconds_at(seconds) = cluster_in(cluster).exchange_time(all);
  });
}

ringlet_code ringlet_cluster_copy_time(const ringlet_cluster* cluster, size_t bytes,
                                       size_t run_bytes, double* seconds) {
  return guarded([&] { seconds_at(seconds) = cluster_in(cluster).copy_time(bytes, run_bytes); });
}
