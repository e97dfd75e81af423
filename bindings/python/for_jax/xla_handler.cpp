// What a compiled JAX program on the CPU calls for a collective between slices. XLA's headers come
// with jaxlib, so ringlet/jax/_peers.py compiles this on first use.
#include <xla/ffi/api/ffi.h>
#include <ringlet/ringlet.hpp>

#include <map>
#include <mutex>
#include <numeric>

namespace ringlet::python {
namespace {

namespace ffi = xla::ffi;

/// The devices of a program call at the same time, so each position in it has a communicator.
struct Peers {
  Communicator* parent;  ///< Python keeps it until ringlet_xla_close.
  std::map<std::uint32_t, std::shared_ptr<Communicator>> by_position = {};
};

/// Compiled programs name their Peers by a number. Unlike a pointer, it is the same in every run.
struct Directory {
  std::mutex mutex;
  std::map<std::int64_t, Peers> open;
};

/// It is never destroyed, since a program may still run while the process exits.
Directory& directory() {
  static auto* const only = new Directory;
  return *only;
}

std::shared_ptr<Communicator> communicator_at(std::int64_t number, std::uint32_t position) {
  const std::lock_guard lock(directory().mutex);
  const auto found = directory().open.find(number);
  if (found == directory().open.end())
    throw Error(ErrorCode::invalid_argument, "these slices have been replaced, by shrink or admit");
  auto& [parent, by_position] = found->second;
  std::shared_ptr<Communicator>& communicator = by_position[position];
  if (!communicator) {
    std::vector<int> everyone(parent->size());
    std::iota(everyone.begin(), everyone.end(), 0);
    communicator = std::make_shared<Communicator>(parent->subset(everyone, position));
  }
  return communicator;
}

ffi::Error run_collective(ffi::Token /*before*/, ffi::AnyBuffer input,
                          ffi::Buffer<ffi::U32> position, ffi::Result<ffi::Token> /*after*/,
                          ffi::Result<ffi::AnyBuffer> output, std::int64_t number,
                          std::string_view collective, std::int64_t count, std::string_view type,
                          std::string_view op, std::string_view codec,
                          ffi::Span<const std::int32_t> destinations) {
  try {
    communicator_at(number, *position.typed_data())
        ->run({.collective = collective_named(collective),
               .input = input.untyped_data(),
               .output = output->untyped_data(),
               .count = static_cast<std::size_t>(count),
               .type = data_type_named(type),
               .op = op_named(op),
               .destinations = {destinations.begin(), destinations.size()},
               .codec = codec});
    return ffi::Error::Success();
  } catch (const std::exception& error) {
    return ffi::Error::Internal(error.what());
  }
}

}  // namespace
}  // namespace ringlet::python

using ringlet::python::directory;

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(ringlet_xla_collective, ringlet::python::run_collective,
                              xla::ffi::Ffi::Bind()
                                  .Arg<xla::ffi::Token>()
                                  .Arg<xla::ffi::AnyBuffer>()
                                  .Arg<xla::ffi::Buffer<xla::ffi::U32>>()
                                  .Ret<xla::ffi::Token>()
                                  .Ret<xla::ffi::AnyBuffer>()
                                  .Attr<std::int64_t>("number")
                                  .Attr<std::string_view>("collective")
                                  .Attr<std::int64_t>("count")
                                  .Attr<std::string_view>("type")
                                  .Attr<std::string_view>("op")
                                  .Attr<std::string_view>("codec")
                                  .Attr<xla::ffi::Span<const std::int32_t>>("destinations"));

extern "C" void ringlet_xla_open(std::int64_t number, ringlet::Communicator* parent) {
  const std::lock_guard lock(directory().mutex);
  directory().open[number] = {parent};
}

extern "C" void ringlet_xla_close(std::int64_t number) {
  std::unique_lock lock(directory().mutex);
  const auto closing = directory().open.extract(number);
  lock.unlock();
}

#pragma GCC visibility pop
