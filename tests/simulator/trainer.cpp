#include "tests/simulator/trainer.hpp"

#include <fmt/format.h>
#include <ringlet/codec.hpp>

#include <cstring>

#include "tests/support/random_case.hpp"

namespace ringlet::sim {
namespace {

using test::Case;
using test::Trial;

/// It loses nothing, and lets other threads run while it works.
class SlowCodec final : public Codec {
 public:
  static inline Time next_delay{};

  CodecTraits traits() const override { return {}; }
  std::size_t max_bytes(std::size_t count) const override { return count * sizeof(float); }
  std::size_t encode(std::span<const float> values, std::byte* payload,
                     std::uint64_t /*seed*/) const override {
    Threads::current().sleep_for(std::exchange(next_delay, 100us));
    std::memcpy(payload, values.data(), values.size_bytes());
    return values.size_bytes();
  }
  void decode(std::span<const std::byte> payload, std::span<float> values,
              std::uint64_t /*seed*/) const override {
    if (payload.size() != values.size_bytes()) throw std::runtime_error("a damaged payload");
    std::memcpy(values.data(), payload.data(), payload.size());
  }
};

Time up_to(Time most, std::uint64_t noise) { return Time(noise % (most.count() + 1)); }

}  // namespace

Trainer::Trainer(Communicator world, const Workload& workload, Ledger& ledger, const bool& lives)
    : world_(std::move(world)), workload_(workload), ledger_(ledger), lives_(lives) {
  [[maybe_unused]] static const bool registered =
      (register_codec("slow", [](CodecParameters&) { return std::make_unique<SlowCodec>(); }),
       true);
}

void Trainer::run() try {
  for (int step = 0; step < workload_.steps && lives_;) {
    const bool verdict = world_.agree(try_step(step));
    record(verdict);
    if (verdict) {
      ++step;
      continue;
    }
    side_ = {};
    world_ = world_.shrink();
    std::vector<int> ids = world_.parent_ranks();
    for (int& id : ids) id = ids_[id];
    ids_ = ids;
    record(false);
  }
  if (lives_) ledger_.finished.insert(id_);
} catch (const Error& error) {
  if (lives_ && error.code() == ErrorCode::outcome_unknown) ledger_.told_unknown.insert(id_);
  if (error.code() != ErrorCode::outcome_unknown)
    complain(std::string("agree threw: ") + error.what());
}

bool Trainer::try_step(int step) try {
  Threads::current().sleep_for(
      up_to(workload_.step_time, test::noise(workload_.seed, id_, agreements_)));
  std::mt19937_64 random(test::noise(workload_.seed, step, agreements_));
  if (workload_.is_light) {
    const Trial trial(world_, {.count = 64, .type = DataType::i32, .algorithm = "tree"});
    world_.run(trial.call());
    check(trial);
    return true;
  }
  if (!side_) side_ = world_.duplicate();
  const Trial overlapping(side_, pick_case(random));
  Request request = random() % 2 == 0 ? side_.start(overlapping.call())
                                      : side_.start(overlapping.call(), [](const Error*) {});
  try {
    make_calls(random);
    // A rank whose world has failed may never make the side communicator.
    while (!request.wait_for(100ms)) world_.run(std::span<const Call>());
  } catch (const Error&) {
    side_.abort("the world has failed");
    throw;
  }
  check(overlapping);
  return true;
} catch (const Error& error) {
  note(error);
  if (side_) side_.abort("a step has failed");
  world_.abort("a step has failed");
  return false;
}

void Trainer::make_calls(std::mt19937_64& random) {
  for (auto calls = 1 + random() % 2; calls > 0; --calls) {
    const std::uint64_t kind = random() % 6;
    if (kind == 0) repeat_a_short_call(random);
    if (kind == 1) exchange_messages(random);
    if (kind == 2) use_a_slow_codec(random);
    if (kind <= 2) continue;
    const Trial trial(world_, pick_case(random));
    kind == 3 ? world_.prepare(trial.call()).start().wait() : world_.run(trial.call());
    check(trial);
  }
}

Case Trainer::pick_case(std::mt19937_64& random) {
  Case what = test::random_case(random, world_.size());
  what.count %= workload_.most_items;
  if (world_.size() > 15) what.type = DataType::i32, what.op = Op::sum;  // Floats would round.
  try {
    Trial probe(world_, {.collective = what.collective, .count = 1, .algorithm = what.algorithm});
    world_.algorithm_for(probe.call());
  } catch (const Error&) {  // Its messages do not fit the tile.
    what.algorithm = {};
  }
  return what;
}

void Trainer::repeat_a_short_call(std::mt19937_64& random) {
  Case what = pick_case(random);
  what.count %= 100;
  what.algorithm = {};
  Trial trial(world_, what);
  for (int turn = 0; turn < 3; ++turn) {
    trial.refill(turn);
    world_.run(trial.call());
    check(trial);
  }
}

// The receives are posted in the reverse order of the sends.
void Trainer::exchange_messages(std::mt19937_64& random) {
  const int size = world_.size(), next = (world_.rank() + 1) % size;
  const int previous = (world_.rank() + size - 1) % size;
  const std::array<std::size_t, 2> counts = {random() % 80, random() % (8 * workload_.most_items)};
  std::array<std::vector<int>, 2> sent, received;
  std::vector<Call> calls;
  for (const int tag : {0, 1}) {
    sent[tag].assign(counts[tag], 2 * world_.rank() + tag);
    received[tag].resize(counts[tag]);
    calls.push_back(send(sent[tag].data(), counts[tag], DataType::i32, next, tag));
    calls.insert(calls.begin(), receive(received[tag].data(), counts[tag], DataType::i32,
                                        tag == 0 ? previous : kAnySource, tag));
  }
  world_.run(calls);
  for (const int tag : {0, 1}) {
    if (workload_.checks_data && received[tag] != std::vector(counts[tag], 2 * previous + tag))
      complain("a tagged message is wrong");
  }
}

void Trainer::use_a_slow_codec(std::mt19937_64& random) {
  const Trial trial(world_, {.count = random() % workload_.most_items,
                             .type = world_.size() > 15 ? DataType::i32 : DataType::f32});
  Call call = trial.call();
  if (call.type == DataType::f32) call.codec = "slow:links=all";
  const bool blocks = random() % 2 == 0;
  const Time delay = up_to(workload_.codec_time, random());
  if (static_cast<int>(random() % world_.size()) == world_.rank()) SlowCodec::next_delay = delay;
  blocks ? world_.run(call) : world_.start(call).wait();
  check(trial);
}

void Trainer::check(const Trial& trial) {
  const auto result = workload_.checks_data ? trial.is_right() : trial.guards_are_intact();
  if (!result) complain(result.message());
}

void Trainer::note(const Error& error) {
  if (!lives_) return;
  ledger_.errors.push_back(error);
  const std::string_view text = error.what();
  if (workload_.checks_data && (error.ranks().empty() || text.find("\"world") == text.npos ||
                                error.code() == ErrorCode::invalid_argument)) {
    complain(fmt::format("an error lacks its call or its rank: {}", text));
  }
  if (error.code() != ErrorCode::peer_lost) return;
  for (const int rank : error.ranks()) ledger_.blamed.insert(ids_.at(rank));
}

void Trainer::record(bool verdict) {
  const Ledger::Agreement mine{ids_, verdict};
  if (!lives_) return;
  const Ledger::Agreement& first =
      ledger_.agreements.try_emplace(++agreements_, mine).first->second;
  if (first == mine) return;
  complain(fmt::format("two jobs: agreement {} is {} among {}, and {} among {}", agreements_,
                       first.verdict, fmt::join(first.members, ","), verdict,
                       fmt::join(ids_, ",")));
}

void Trainer::complain(const std::string& text) {
  if (lives_) ledger_.broken_promises.push_back(fmt::format("rank {}: {}", id_, text));
}

}  // namespace ringlet::sim
