#include "transport/connect/bootstrap/bootstrap.hpp"

#include "base/wire.hpp"
#include "transport/links/stream/shared_key.hpp"

namespace ringlet {

void read_key(Settings& settings) try {
  if (!settings.key_file.empty() && !settings.key)
    settings.key = std::make_shared<const SharedKey>(settings.key_file);
} catch (const Error& error) {
  fail(ErrorCode::startup, "RINGLET_KEY_FILE: {}", error.what());
}

void check_exchange_length(int rank, std::size_t bytes) {
  if (bytes <= kMaxExchangeBytes) return;
  fail(ErrorCode::startup,
       "rank {} offers {} bytes at start-up, and the limit is {}; check that all ranks run one "
       "version of Ringlet and call init together",
       rank, bytes, kMaxExchangeBytes);
}

std::vector<std::string> unpack_gathered(std::string_view bytes, int size) {
  std::vector<std::string> all;
  try {
    // The count comes first, and a wrong one must not size an allocation.
    if (unpack<std::uint32_t>(bytes) == static_cast<std::uint32_t>(size)) {
      all = unpack<std::vector<std::string>>(bytes);
    }
  } catch (const Error&) {  // Cut short, which is reported below.
  }
  if (std::ssize(all) != size) {
    fail(ErrorCode::startup,
         "rank 0's start-up data is not a list of {} ranks; check that all ranks pass one size, "
         "and that a store keeps binary values whole and has no keys from an earlier init",
         size);
  }
  for (int rank = 0; rank < size; ++rank) check_exchange_length(rank, all[rank].size());
  return all;
}

}  // namespace ringlet
