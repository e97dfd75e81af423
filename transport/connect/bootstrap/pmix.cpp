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
#include "base/text.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTimeToAnswer = 2s;  // For the server.
// PMIx carries no heartbeats, so a rank gets this on top of the peer timeout between two rounds.
constexpr Duration kTimeForLocalWork = 10s;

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

/// Owns one reference on PMIx, whose Init and Finalize calls are counted.
class Client {
 public:
  Client(const pmix_proc_t& self, bool first) : self_(self), first_(first) {
    // The launcher takes an exit without PMIx_Finalize for a crash, and PMIx does not reliably
    // start twice. So the first reference is kept until exit. A forked child must not drop it.
    if (!first) return;
    starter = getpid();
    std::atexit([] {
      if (starter == getpid()) PMIx_Finalize(nullptr, 0);
    });
  }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  // Keeping any later reference would stop MPI_Finalize from ending PMIx.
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

  std::vector<std::string> exchange(const std::string& key, const std::string& mine, int size,
                                    Duration timeout) const {
    check_exchange_length(static_cast<int>(self_.rank), mine.size());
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

  /// Whether the rank has put this key. It needs no fence, but may block until the key is there.
  bool has_published(int rank, const std::string& key) const try {
    get(rank, key.c_str(), PMIX_BYTE_OBJECT);
    return true;
  } catch (const Error&) {
    return false;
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
};

/// Across hosts, Open MPI's launchers ignore PMIX_TIMEOUT. So a call that waits has a thread of its
/// own, which is left behind if the call does not end.
template <class Result>
class PendingCall {
 public:
  explicit PendingCall(std::function<Result()> call) {
    std::packaged_task task(std::move(call));
    result_ = task.get_future();
    thread_ = std::thread(std::move(task));
  }
  ~PendingCall() {
    if (thread_.joinable()) thread_.detach();
  }

  /// Counts short waits instead of reading the clock, to leave out any time that we were stopped.
  bool ends_within(Duration time) const {
    for (constexpr Duration kStep = 100ms; time > 0s; time -= kStep) {
      if (result_.wait_for(kStep) == std::future_status::ready) return true;
    }
    return false;
  }
  Result result() {
    thread_.join();
    return result_.get();
  }

 private:
  std::future<Result> result_;
  std::thread thread_;
};

void name_a_silent_rank(const std::shared_ptr<Client>& client, const std::string& key, int size,
                        Duration waited) {
  for (int rank = 0; rank < size; ++rank) {
    PendingCall<bool> question([=] { return client->has_published(rank, key); });
    if (question.ends_within(kTimeToAnswer) && question.result()) continue;
    fail(ErrorCode::startup,
         "rank {} has been silent for {} during start-up; check that it runs and can be reached, "
         "or raise RINGLET_PEER_TIMEOUT",
         rank, format_duration(waited));
  }
}

/// `peer_timeout` is zero for the first round, in which ranks may still be on their way.
std::vector<std::string> exchange_in_time(const std::shared_ptr<Client>& client,
                                          const std::string& key, const std::string& mine, int size,
                                          Duration timeout, Duration peer_timeout) {
  PendingCall<std::vector<std::string>> call(
      [=] { return client->exchange(key, mine, size, timeout); });
  Duration left = timeout > 0s ? timeout + kTimeToAnswer : Duration::max();
  if (peer_timeout > 0s && peer_timeout < left - kTimeForLocalWork) {
    const Duration patience = peer_timeout + kTimeForLocalWork;
    if (!call.ends_within(patience)) name_a_silent_rank(client, key, size, patience);
    left -= patience;
  }
  if (!call.ends_within(left)) check(PMIX_ERR_TIMEOUT, "wait for the other ranks");
  return call.result();
}

}  // namespace

std::optional<Bootstrap> bootstrap_from_pmix(const Settings& settings, std::string_view prefix) {
  if (starter != 0 && starter != getpid()) fail(ErrorCode::startup, "{}", kForkedChild);
  if (unreachable) return std::nullopt;
  const bool first = PMIx_Initialized() == 0;
  pmix_proc_t self{};
  if (const pmix_status_t status = PMIx_Init(&self, nullptr, 0); status != PMIX_SUCCESS) {
    log(LogLevel::info, "PMIx_Init failed: {}", PMIx_Error_string(status));
    unreachable = true;
    return std::nullopt;
  }
  const auto client = std::make_shared<Client>(self, first);
  const int size = client->job_size();
  const auto exchange = [=, prefix = std::string(prefix),
                         round = 0](const std::string& mine) mutable {
    return exchange_in_time(client, fmt::format("{}.{}", prefix, exchanges++), mine, size,
                            settings.timeout, round++ > 0 ? settings.peer_timeout : 0s);
  };
  return Bootstrap{static_cast<int>(self.rank), size, exchange};
}

}  // namespace ringlet
