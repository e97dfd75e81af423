// Start-up through what the caller already has: an all-gather, or a key-value store.
#include <algorithm>

#include "base/log.hpp"
#include "base/wire.hpp"
#include "transport/connect/bootstrap/bootstrap.hpp"

namespace ringlet {
namespace {

void check_rank_and_size(int rank, int size) {
  if (size < 1 || size > kMaxRanks) {
    fail(ErrorCode::invalid_argument, "init: size {} is not from 1 to {}", size, kMaxRanks);
  }
  if (rank < 0 || rank >= size) {
    fail(ErrorCode::invalid_argument, "init: rank {} is not from 0 to {}", rank, size - 1);
  }
}

std::vector<std::string> exchange_by(const AllGather& all_gather, int rank, int size,
                                     std::string mine) {
  const std::uint64_t length = mine.size();
  std::vector<std::uint64_t> lengths(size);
  all_gather(&length, lengths.data(), sizeof length);
  for (int r = 0; r < size; ++r) check_exchange_length(r, lengths[r]);

  // Never empty, since not every all-gather takes that.
  const std::size_t stride = std::max<std::size_t>(std::ranges::max(lengths), 1);
  mine.resize(stride);
  std::string padded(stride * size, '\0');
  all_gather(mine.data(), padded.data(), stride);
  if (lengths[rank] != length || padded.compare(rank * stride, stride, mine) != 0) {
    fail(ErrorCode::startup,
         "the all-gather callback did not put this rank's bytes at position {}; it must gather in "
         "the order of the ranks passed to init",
         rank);
  }
  std::vector<std::string> all(size);
  for (int r = 0; r < size; ++r) all[r] = padded.substr(r * stride, lengths[r]);
  return all;
}

// If rank 0 gives up, it publishes this text and the missing rank in place of the gathered list. No
// valid list begins with these bytes.
constexpr std::string_view kGaveUpOn = "gave up on rank ";

// We cannot interrupt a `get`: the callbacks may need the caller's thread, and must not outlive
// init. So only the store's own timeout ends the wait. The other ranks are then told which rank was
// missing.
std::string collect(const Store& store, int rank, const std::string& key,
                    const std::string& key_of_all) try {
  return store.get(key);
} catch (const std::exception&) {
  try {
    log(LogLevel::warning, "the store gave rank 0 no start-up data from rank {}", rank);
    store.set(key_of_all, fmt::format("{}{}", kGaveUpOn, rank));
  } catch (const std::exception&) {  // The first error is the one to report.
  }
  throw;
}

// Rank 0 collects and republishes. If each rank read each key, the store would serve size^2 gets.
std::vector<std::string> exchange_by(const Store& store, int rank, int size, int round,
                                     const std::string& mine) {
  const auto key = [round](auto name) { return fmt::format("ringlet/{}/{}", round, name); };
  check_exchange_length(rank, mine.size());
  if (rank != 0) {
    store.set(key(rank), mine);
    const std::string all = store.get(key("all"));
    if (all.starts_with(kGaveUpOn)) {
      fail(ErrorCode::startup,
           "rank 0 {:.24} during start-up, since the store gave it no data from that rank; see "
           "the output of both",
           all);
    }
    return unpack_gathered(all, size);
  }
  std::vector<std::string> all = {mine};
  for (int r = 1; r < size; ++r) {
    all.push_back(collect(store, r, key(r), key("all")));
    check_exchange_length(r, all.back().size());
  }
  store.set(key("all"), pack(all));
  return all;
}

}  // namespace

Bootstrap bootstrap_from(int rank, int size, const AllGather& all_gather) {
  check_rank_and_size(rank, size);
  if (!all_gather) fail(ErrorCode::invalid_argument, "init: the all-gather callback is empty");
  return {rank, size, [&all_gather, rank, size](const std::string& mine) {
            return exchange_by(all_gather, rank, size, mine);
          }};
}

Bootstrap bootstrap_from(int rank, int size, const Store& store) {
  check_rank_and_size(rank, size);
  if (!store.set || !store.get) {
    fail(ErrorCode::invalid_argument, "init: the store needs both a set and a get callback");
  }
  return {rank, size, [&store, rank, size, round = 0](const std::string& mine) mutable {
            return exchange_by(store, rank, size, round++, mine);
          }};
}

}  // namespace ringlet
