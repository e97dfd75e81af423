#include "transport/connect/bootstrap/pmix.hpp"

#include <pmix.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <future>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "transport/connect/bootstrap/gathered.hpp"

namespace ringlet {
namespace {

// Written by the init that starts PMIx in this process. It publishes nothing else.
std::atomic<pid_t> starter = 0;
// Written by an init that fails to start PMIx, which can then be neither finalised nor trusted:
// it may stay up as a job of one. It publishes nothing else.
std::atomic<bool> unreachable = false;
// Written by each exchange. PMIx caches values, so no key is used twice.
std::atomic<std::uint64_t> exchanges = 0;

void check(pmix_status_t status, std::string_view action) {
  if (status == PMIX_SUCCESS) return;
  fail(ErrorCode::startup,
       "PMIx could not {}: {}; check that every rank is alive and calls init within "
       "RINGLET_TIMEOUT",
       action, PMIx_Error_string(status));
}

struct Release {
  void operator()(pmix_value_t* value) const { PMIX_VALUE_RELEASE(value); }
};
using Value = std::unique_ptr<pmix_value_t, Release>;

/// Owns one count of PMIx_Init.
class Client {
 public:
  Client(const pmix_proc_t& self, bool first, std::string_view prefix)
      : self_(self), first_(first), prefix_(prefix) {
    // The launcher takes an exit without PMIx_Finalize for a crash, and PMIx does not reliably
    // start twice. So the first count lasts until exit, where a forked child must leave it alone.
    if (!first) return;
    starter = getpid();
    std::atexit([] {
      if (starter == getpid()) PMIx_Finalize(nullptr, 0);
    });
  }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  // A later count would keep MPI_Finalize from ending PMIx.
  ~Client() {
    if (!first_) PMIx_Finalize(nullptr, 0);
  }

  int job_size() const {
    const std::uint32_t size = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32;
    if (size > kMaxRanks || self_.rank >= size) {
      fail(ErrorCode::startup, "the launcher made this rank {} of {}; start from 1 to {} ranks",
           self_.rank, size, kMaxRanks);
    }
    return static_cast<int>(size);
  }

  std::vector<std::string> exchange(const std::string& mine, int size, Duration timeout) const {
    check_exchange_length(static_cast<int>(self_.rank), mine.size());
    const std::string key = fmt::format("{}.{}", prefix_, exchanges++);
    put(key, mine);
    fence(timeout);
    std::vector<std::string> all(size);
    for (int rank = 0; rank < size; ++rank) {
      const Value value = get(rank, key.c_str(), PMIX_BYTE_OBJECT);
      const std::size_t length = std::max<std::size_t>(value->data.bo.size, 1) - 1;
      check_exchange_length(rank, length);
      std::copy_n(value->data.bo.bytes, length, std::back_inserter(all[rank]));
    }
    return all;
  }

 private:
  static void put(const std::string& key, std::string bytes) {
    bytes += '\0';  // So that no value is empty.
    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {bytes.data(), bytes.size()};
    check(PMIx_Put(PMIX_GLOBAL, key.c_str(), &value), "store this rank's address");
    check(PMIx_Commit(), "publish this rank's address");
  }

  static void fence(Duration timeout) {
    const bool collect = true;
    const auto seconds = static_cast<int>(
        std::min<std::int64_t>(std::chrono::ceil<std::chrono::seconds>(timeout).count(), INT_MAX));
    pmix_info_t options[2] = {};
    PMIx_Info_load(&options[0], PMIX_COLLECT_DATA, &collect, PMIX_BOOL);
    PMIx_Info_load(&options[1], PMIX_TIMEOUT, &seconds, PMIX_INT);
    check(PMIx_Fence(nullptr, 0, options, seconds > 0 ? 2 : 1), "wait for the other ranks");
  }

  Value get(pmix_rank_t rank, const char* key, pmix_data_type_t type) const {
    pmix_proc_t owner = self_;
    owner.rank = rank;
    pmix_value_t* found = nullptr;
    pmix_status_t status = PMIx_Get(&owner, key, nullptr, 0, &found);
    Value value(found);
    if (status == PMIX_SUCCESS && (!value || value->type != type)) status = PMIX_ERR_TYPE_MISMATCH;
    check(status, rank == PMIX_RANK_WILDCARD ? "read the job's size"
                                             : fmt::format("read rank {}'s address", rank));
    return value;
  }

  pmix_proc_t self_;
  bool first_;
  std::string prefix_;
};

// Across hosts, Open MPI's launchers ignore PMIX_TIMEOUT. So the exchange has a thread of its own,
// which is left behind if the time runs out.
std::vector<std::string> exchange_in_time(const std::shared_ptr<Client>& client,
                                          const std::string& mine, int size, Duration timeout) {
  constexpr std::chrono::seconds kTimeToAnswer{2};
  if (timeout.count() == 0) return client->exchange(mine, size, timeout);
  std::packaged_task task([=] { return client->exchange(mine, size, timeout); });
  auto result = task.get_future();
  std::thread thread(std::move(task));
  if (result.wait_for(timeout + kTimeToAnswer) == std::future_status::timeout) {
    thread.detach();
    check(PMIX_ERR_TIMEOUT, "wait for the other ranks");
  }
  thread.join();
  return result.get();
}

}  // namespace

std::optional<Bootstrap> bootstrap_from_pmix(Duration timeout, std::string_view prefix) {
  if (starter != 0 && starter != getpid()) {
    fail(ErrorCode::startup,
         "a forked child cannot use its parent's launcher; set RINGLET_RENDEZVOUS, RINGLET_RANK "
         "and RINGLET_SIZE for it");
  }
  if (unreachable) return std::nullopt;
  const bool first = PMIx_Initialized() == 0;
  pmix_proc_t self{};
  if (const pmix_status_t status = PMIx_Init(&self, nullptr, 0); status != PMIX_SUCCESS) {
    log(LogLevel::info, "PMIx_Init failed: {}", PMIx_Error_string(status));
    unreachable = true;
    return std::nullopt;
  }
  const auto client = std::make_shared<Client>(self, first, prefix);
  const int size = client->job_size();
  return Bootstrap{static_cast<int>(self.rank), size, [=](const std::string& mine) {
                     return exchange_in_time(client, mine, size, timeout);
                   }};
}

}  // namespace ringlet
