// The team thread. It takes this process through every action of the team, whether or not its
// program has come. So a program that is slow, hangs or still compiles holds up no call, and its
// replica stays up to date.
#pragma once

#include "team/rounds/situation.hpp"

namespace ringlet::team {

class Agent final : Follower {
 public:
  /// Starts the team thread and the door thread.
  static std::shared_ptr<Agent> start(std::unique_ptr<Platform> platform, Setup setup);
  explicit Agent(std::shared_ptr<Site> made) : site(std::move(made)) {}

  const std::shared_ptr<Site> site;
  Desk desk;

 private:
  using Member = Situation::Member;
  using Shared = std::shared_ptr<const Situation>;

  /// Another member's registered state, on its way here.
  struct Fetch {
    std::uint64_t id = 0;
    std::shared_ptr<Capture> partial = {};
    std::shared_ptr<const Capture> whole = {};
  };

  // agent.cpp
  void run();
  void serve_epoch();
  void recover(const std::exception& error);
  void read_desk();
  Note write_note();
  Shared preside();
  Shared attend();
  void expect(const Call& call);
  bool await_news(Time most);
  void stop_expecting();
  bool must_leave();
  bool has_rival() const;
  void lose_pieces();
  void describe(Card& card) const override;
  void drop_change() override;
  void fall_behind(bool is_another_job) override;
  bool lacks() const;
  bool is_whole() const { return method_ && pieces_ == method_->pieces(); }
  const Card& card() { return epochs_.cards()[epochs_.view().rank()]; }

  // actions.cpp
  void ask_for_offer(const Situation& situation, const Member* me);
  void refuse(const Situation& situation, const Member* me);
  void start_run(const Shared& situation, const Member* me);
  void take_start(const Situation& situation, const Member& me, int index);
  void recount(const Situation& situation, const Member* me);
  void answer_waiting(const Shared& situation, const Member* me);
  void run_round(const Shared& situation, const Member* me);
  std::string fetch_brief(const Situation& situation, Communicator* column);
  void end_round(const Situation& situation, const Member* me, const std::string& brief);
  Communicator* column_for(const Situation& situation, const Member* me);
  void give(Answer answer, const Situation& situation, const Member& me,
            const std::function<bool(const Member&)>& is_active);

  // copying.cpp
  struct Transfer;
  void copy(const Situation& situation);
  void plan_copy(const Situation& situation, const Member& taker, std::vector<Transfer>& transfers);
  void take_in(const Transfer& transfer);
  void serve(std::shared_ptr<const Capture> capture);

  Epochs epochs_{*site, *this};
  Growth growth_{site, epochs_};

  // The state of the present epoch.
  std::uint64_t actions_ = 0;
  std::vector<Note> notes_;  // All processes' notes, on the chair only.
  Note arriving_;
  Request request_;
  bool is_expecting_ = false;
  bool has_arrived_ = false;  // The lock guards it.
  std::uint64_t lobby_news_ = 0;
  Growth::State growth_seen_ = Growth::State::none;
  Communicator column_;
  std::vector<int> column_ranks_;
  Traffic counted_;  // The column's traffic that has been counted already.

  // From the desk.
  std::uint64_t desk_news_ = 0;
  std::shared_ptr<Method> method_;
  std::uint64_t terms_ = 0;
  bool registers_ = false;
  Query wish_;

  std::size_t pieces_ = 0;
  std::optional<std::uint32_t> shares_;
  std::optional<std::uint64_t> programs_turn_;  // None if its state is of no use to this run.
  bool is_active_ = false;
  bool will_have_state_ = false;               // Once the start that it holds is applied.
  std::optional<std::uint64_t> start_digest_;  // Until the first round.
  Traffic traffic_;

  // Several captures are kept, since the chair's notes may name an earlier one than the last.
  std::deque<std::pair<Note::Copy, std::shared_ptr<const Capture>>> served_;
  Fetch fetch_;
  std::uint32_t batch_ = 1;

  std::optional<Time> quorum_since_;
  Time last_checkpoint_ = site->now();
  bool follows_round_ = false;
  bool is_only_donor_ = false;
  std::optional<Time> leaving_since_;
  int own_failures_ = 0;  // In a row.
};

}  // namespace ringlet::team
