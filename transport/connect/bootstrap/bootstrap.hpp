// How ranks exchange data before they have links. Only init uses a bootstrap.
#pragma once

#include <ringlet/ringlet.hpp>

#include "base/settings.hpp"
#include "transport/links/stream/address.hpp"

namespace ringlet {

class Switchboard;

inline constexpr int kMaxRanks = 65535;

struct Bootstrap {
  int rank = 0;
  int size = 1;
  /// An all-gather: returns every rank's bytes, in rank order. Lengths may differ, up to
  /// kMaxExchangeBytes each.
  std::function<std::vector<std::string>(const std::string& mine)> exchange;
  std::optional<SocketAddress> address_of_rank_0 = {};  ///< Where this rank has reached it.
};

inline constexpr std::size_t kMaxExchangeBytes = 1 << 20;

inline constexpr std::string_view kForkedChild =
    "a forked child cannot use its parent's launcher; set RINGLET_RENDEZVOUS, RINGLET_RANK and "
    "RINGLET_SIZE for it";

/// Fills in the key from RINGLET_KEY_FILE, if that is set and not yet read.
void read_key(Settings& settings);

/// Uses the rendezvous if one is set, else the launcher, else makes a job of one rank. It fails
/// under a launcher that it cannot reach, since otherwise every rank would train alone.
Bootstrap bootstrap_from_environment(const Settings& settings, Switchboard* switchboard = nullptr);

/// The result keeps a reference to the callbacks.
Bootstrap bootstrap_from(int rank, int size, const AllGather& all_gather);
Bootstrap bootstrap_from(int rank, int size, const Store& store);

// Checks on the bytes of an exchange, whatever carried them.
void check_exchange_length(int rank, std::size_t bytes);
/// Unpacks the list that rank 0 packed, of one string for each rank.
std::vector<std::string> unpack_gathered(std::string_view bytes, int size);

}  // namespace ringlet
