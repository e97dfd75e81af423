#include "bindings/python/calls.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <ringlet/codec.hpp>

#include "bindings/python/docstrings.hpp"
#include "bindings/python/prepared.hpp"

namespace ringlet::python {
namespace {

using Counts = std::optional<std::vector<std::size_t>>;
using Name = std::string_view;
using CodecText = std::optional<std::string_view>;
using Seed = std::uint64_t;
using nb::handle;
using nb::object;

std::size_t total_of(const Calls& self, const std::vector<std::size_t>& counts) {
  if (std::ssize(counts) != self.size) {
    refuse("there are " + std::to_string(counts.size()) + " counts for " +
           std::to_string(self.size) + " ranks");
  }
  std::size_t total = 0;
  for (const std::size_t count : counts) {
    if (__builtin_add_overflow(total, count, &total)) refuse("the counts are too large");
  }
  return total;
}

/// The length of an array with a block for each rank. With no counts, all are as long as `own`.
std::size_t length_of_blocks(const Calls& self, const Counts& counts, const Array& own) {
  if (!counts) return own.count() * self.size;
  const std::size_t total = total_of(self, *counts);
  if ((*counts)[self.rank] != own.count()) {
    refuse("this rank's block has " + std::to_string(own.count()) + " elements, but its count is " +
           std::to_string((*counts)[self.rank]));
  }
  return total;
}

handle or_in_place(handle out, handle x) { return out.is_none() ? x : out; }

handle on_root(const Calls& self, int root, handle array) {
  return self.rank == root ? array : handle(Py_None);
}

Call compressed(Call call, CodecText codec, Seed seed, ErrorFeedback* feedback = nullptr) {
  call.codec = codec.value_or("");
  call.feedback = feedback;
  call.seed = seed;
  return call;
}

object barrier(const Calls& self, Name algorithm) {
  Operands none;
  return self.issue(ringlet::barrier(), none, algorithm);
}

object allreduce(const Calls& self, handle x, Name op, handle out, double scale, Name algorithm,
                 CodecText codec, ErrorFeedback* feedback, Seed seed) {
  Operands a(x, or_in_place(out, x));
  a.expect_output(a.in().count());
  const Call call = ringlet::allreduce(a.in().data(), a.output.data(), a.in().count(), a.type(),
                                       op_named(op), scale);
  return self.issue(compressed(call, codec, seed, feedback), a, algorithm);
}

object reduce(const Calls& self, handle x, int root, Name op, handle out, double scale,
              Name algorithm) {
  Operands a(x, on_root(self, root, or_in_place(out, x)));
  if (self.rank == root) a.expect_output(a.in().count());
  return self.issue(ringlet::reduce(a.in().data(), a.output.data(), a.in().count(), a.type(), root,
                                    op_named(op), scale),
                    a, algorithm);
}

object reduce_scatter(const Calls& self, handle x, handle out, Name op, const Counts& counts,
                      double scale, Name algorithm, CodecText codec, ErrorFeedback* feedback,
                      Seed seed) {
  Operands a(x, out);
  a.expect_input(length_of_blocks(self, counts, a.output));
  const Call call = counts
                        ? reduce_scatter_v(a.in().data(), {*counts}, a.output.data(), a.type(),
                                           op_named(op), scale)
                        : ringlet::reduce_scatter(a.in().data(), a.output.data(), a.output.count(),
                                                  a.type(), op_named(op), scale);
  return self.issue(compressed(call, codec, seed, feedback), a, algorithm);
}

object broadcast(const Calls& self, handle x, int root, Name algorithm, CodecText codec,
                 Seed seed) {
  // The root's array is both input and output to the core, which writes it only under a codec.
  const bool exact = !codec || codec->empty() || codec == "none";
  Operands a = self.rank == root && exact ? Operands(x, nb::none()) : Operands(x, x);
  void* data = a.in().data();
  const Call call = ringlet::broadcast(data, data, a.in().count(), a.type(), root);
  return self.issue(compressed(call, codec, seed), a, algorithm);
}

object all_gather(const Calls& self, handle x, handle out, const Counts& counts, Name algorithm,
                  CodecText codec, Seed seed) {
  Operands a(x, out);
  a.expect_output(length_of_blocks(self, counts, a.in()));
  const Call call =
      counts ? all_gather_v(a.in().data(), a.output.data(), {*counts}, a.type())
             : ringlet::all_gather(a.in().data(), a.output.data(), a.in().count(), a.type());
  return self.issue(compressed(call, codec, seed), a, algorithm);
}

object all_to_all(const Calls& self, handle x, handle out, const Counts& sent,
                  const Counts& received, Name algorithm, CodecText codec, Seed seed) {
  Operands a(x, or_in_place(out, x));
  if (sent && received) {
    a.expect_input(total_of(self, *sent));
    a.expect_output(total_of(self, *received));
    const Call call = all_to_all_v(a.in().data(), {*sent}, a.output.data(), {*received}, a.type());
    return self.issue(compressed(call, codec, seed), a, algorithm);
  }
  if (sent || received) refuse("pass both send_counts and receive_counts, or neither");
  const std::size_t count = a.in().count();
  if (count % self.size != 0) {
    refuse(std::to_string(count) + " elements do not divide among " + std::to_string(self.size) +
           " ranks");
  }
  a.expect_output(count);
  const Call call =
      ringlet::all_to_all(a.in().data(), a.output.data(), count / self.size, a.type());
  return self.issue(compressed(call, codec, seed), a, algorithm);
}

object gather(const Calls& self, handle x, handle out, int root, const Counts& counts,
              Name algorithm) {
  Operands a(x, on_root(self, root, out));
  const std::size_t length = length_of_blocks(self, counts, a.in());
  if (self.rank == root) a.expect_output(length);
  const Call call =
      counts ? gather_v(a.in().data(), a.in().count(), a.output.data(), {*counts}, a.type(), root)
             : ringlet::gather(a.in().data(), a.output.data(), a.in().count(), a.type(), root);
  return self.issue(call, a, algorithm);
}

object scatter(const Calls& self, handle x, handle out, int root, const Counts& counts,
               Name algorithm) {
  Operands a(on_root(self, root, x), out);
  const std::size_t length = length_of_blocks(self, counts, a.output);
  if (self.rank == root) a.expect_input(length);
  const std::size_t count = a.output.count();
  const Call call =
      counts ? scatter_v(a.in().data(), {*counts}, a.output.data(), count, a.type(), root)
             : ringlet::scatter(a.in().data(), a.output.data(), count, a.type(), root);
  return self.issue(call, a, algorithm);
}

object permute(const Calls& self, handle x, const std::vector<std::optional<int>>& destinations,
               handle out, Name algorithm) {
  Operands a(x, or_in_place(out, x));
  a.expect_output(a.in().count());
  std::vector<int> ranks;
  ranks.reserve(destinations.size());
  for (const auto& to : destinations) ranks.push_back(to.value_or(kNobody));
  return self.issue(
      ringlet::permute(a.in().data(), a.output.data(), a.in().count(), a.type(), ranks), a,
      algorithm);
}

object send(const Calls& self, handle x, int to, std::int64_t tag) {
  Operands a(x, nb::none());
  return self.issue(ringlet::send(a.in().data(), a.in().count(), a.type(), to, tag), a);
}

object receive(const Calls& self, handle out, std::optional<int> source,
               std::optional<std::int64_t> tag) {
  Operands a(nb::none(), out);
  return self.issue(ringlet::receive(a.output.data(), a.output.count(), a.type(),
                                     source.value_or(kAnySource), tag.value_or(kAnyTag)),
                    a);
}

}  // namespace

object Calls::issue(Call call, Operands& operands, std::string_view algorithm) const {
  call.algorithm = algorithm;
  if (manner == prepare) return nb::cast(PreparedCall(communicator, call, std::move(operands)));
  const bool blocking = manner == run;
  Status status;
  Request request;
  {
    const ReleasedGil released;
    if (blocking) {
      status = communicator->use()->run(call);
      operands.output.write_back();
    } else {
      request = communicator->use()->start(call);
    }
  }
  const bool receives = call.collective == Collective::receive;
  if (blocking) return receives ? nb::cast(status) : nb::none();
  PendingCall pending(std::move(request), std::move(operands));
  if (!receives) pending.finish_at_exit(communicator);
  return nb::cast(std::move(pending));
}

void define_calls(nb::module_& module) {
  using namespace nb::literals;
  const nb::kw_only keywords;
  const auto algorithm = "algorithm"_a = "";
  const auto codec = "codec"_a = nb::none();
  const auto counts = "counts"_a = nb::none();
  const auto feedback = "feedback"_a = nb::none();
  const auto op = "op"_a = "sum";
  const auto out = "out"_a = nb::none();
  const auto root = "root"_a = 0;
  const auto scale = "scale"_a = 1.0;
  const auto seed = "seed"_a = 0;

  nb::class_<Calls>(module, "Calls", doc::kCalls)
      .def("barrier", barrier, keywords, algorithm, doc::kBarrier)
      .def("allreduce", allreduce, "x"_a, op, keywords, out, scale, algorithm, codec, feedback,
           seed, doc::kAllreduce)
      .def("reduce", reduce, "x"_a, root, op, keywords, out, scale, algorithm, doc::kReduce)
      .def("reduce_scatter", reduce_scatter, "x"_a, "out"_a, op, keywords, counts, scale, algorithm,
           codec, feedback, seed, doc::kReduceScatter)
      .def("broadcast", broadcast, "x"_a, root, keywords, algorithm, codec, seed, doc::kBroadcast)
      .def("all_gather", all_gather, "x"_a, "out"_a, keywords, counts, algorithm, codec, seed,
           doc::kAllGather)
      .def("all_to_all", all_to_all, "x"_a, out, keywords, "send_counts"_a = nb::none(),
           "receive_counts"_a = nb::none(), algorithm, codec, seed, doc::kAllToAll)
      .def("gather", gather, "x"_a, "out"_a.none(), root, keywords, counts, algorithm, doc::kGather)
      .def("scatter", scatter, "x"_a.none(), "out"_a, root, keywords, counts, algorithm,
           doc::kScatter)
      .def("permute", permute, "x"_a, "destinations"_a, keywords, out, algorithm, doc::kPermute)
      .def("send", send, "x"_a, "to"_a, "tag"_a = 0, doc::kSend)
      .def("receive", receive, "out"_a, "source"_a = nb::none(), "tag"_a.none() = 0, doc::kReceive);
}

}  // namespace ringlet::python
