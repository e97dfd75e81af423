// The shared state of local steps on a team. The team thread never touches the program's
// parameters. It works on a mirror of them, which belongs to it from a query until the answer.
#pragma once

#include <deque>

#include "aggregation/local/schedule.hpp"
#include "team/rounds/method.hpp"

namespace ringlet::team {

using aggregation::Values;

class LocalReplica final : public Method {
 public:
  LocalReplica(std::span<const Tensor> parameters, aggregation::Schedule schedule,
               std::shared_ptr<aggregation::CodecChoice> choice);

  Traits traits() const override {
    return {.keeps_mean = options_.controls != LocalOptions::Controls::off};
  }
  std::uint64_t turn() const override { return counters.turns; }
  std::uint64_t parts_left() const override {
    return schedule_.fragment(turn()).size() - counters.parts;
  }
  std::size_t pieces() const override { return 1 + pieces_.size(); }
  std::size_t piece_bytes(std::size_t piece) const override;
  void read_piece(std::size_t piece, char* bytes) const override;
  void write_piece(std::size_t piece, const char* bytes) override;
  /// With no model among the arrays, the mirror is the model.
  void install(std::span<const Tensor> arrays) override;
  std::function<void()> exchange(Communicator& column, std::span<const Work> works) override;
  void abandon() override { transfers_.clear(); }
  void recount(Communicator& column, bool holds, int holders) override;
  void enrol() override;
  std::uint64_t hand_over(std::optional<std::uint64_t> programs_turn, bool is_in_step,
                          bool is_whole) override;

  // These pass between the two threads.
  std::vector<Tensor> mirror;
  std::vector<Values> corrections;     ///< c - c_i, by tensor.
  aggregation::SharedCounters handed;  ///< At the last answer.

  aggregation::SharedCounters counters;
  aggregation::Outer& outer() { return outer_; }

 private:
  struct Transfer {
    std::vector<aggregation::Parcel> parcels;
    std::optional<Request> request;
  };

  /// Calls `visit(values, range)` for each shared array's range in a piece, in the order of its
  /// bytes.
  template <class Visit>
  void for_ranges(std::size_t piece, const Visit& visit) const;
  void pack_ahead(std::size_t parts, const aggregation::Agenda& agenda);
  void start(Communicator& column, std::size_t position);
  void close_turn();

  const aggregation::Schedule schedule_;
  LocalOptions options_;  // Without `borrow`.
  std::deque<Bytes> mirror_memory_;
  aggregation::Outer outer_;
  aggregation::Fragment pieces_;
  std::deque<std::shared_ptr<Transfer>> transfers_;  // From the part that is next.
};

}  // namespace ringlet::team
