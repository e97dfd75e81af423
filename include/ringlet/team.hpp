// Teams: jobs whose members come and go. Every machine runs the same program, at first and after
// any restart, with a variable such as RINGLET_RENDEZVOUS=host0:29500,host1:29500,host2:29500:
//
//   ringlet::Team team = ringlet::join();
//   ringlet::LocalSteps sync(team, parameters, ringlet::diloco(20));
//   while (sync.rounds() < 1000) {
//     train_one_step(parameters);
//     sync.step(lr);
//   }
//
// With LocalSteps, a newcomer joins in three stages:
// 1. The constructor copies the shared state from up to four donors, between their rounds, and
//    checks each piece's hash. The registered state comes from one donor, as of a round's end.
//    If a donor dies, another takes over.
// 2. Its first step is undone, and returns when the others' round ends. Nobody waits for it before.
// 3. It gets the brief parts of the registered state afresh, so that its counters are the others'.
//
// With an Aggregator, the model is the program's, so register it and the optimizer first:
// - All members must apply each result once, in the same way. `wait` may replace the registered
//   state. A round in which no member has weight gives zeros.
// - A member that has missed one or two rounds gets their results in turn. After more, it copies
//   the registered state again, from up to three donors. The others train for two rounds during
//   such a copy, and then wait for it.
// - A round begins at `wait`. The modes asynchronous and adaptive, and `wait_for`, are refused.
// - It keeps two copies of the gradients, and four while the program is behind.
//
// A donor holds a copy of its registered state during a join, and every member holds a copy of all
// its state while it writes a checkpoint.
#pragma once

#include <ringlet/aggregation.hpp>

namespace ringlet {

namespace team {
class Program;
}

/// A change in the members that take part in rounds. Each list holds names.
struct TeamChange {
  std::vector<std::string> members;
  std::vector<std::string> joined;
  std::vector<std::string> left;  ///< Members that have left, were lost, or are late.
};

inline namespace RINGLET_INPUTS {

struct TeamOptions {
  /// Up to 64, such as "host0:29500,host1:29500,host2:29500". Empty means RINGLET_RENDEZVOUS. A
  /// process listens at the first one that is its host's and free. Otherwise it listens at
  /// RINGLET_PORT or the first listed port, or the next free one.
  ///
  /// Processes at a majority of the addresses found the job. They first wait for any team that is
  /// running already: a second, three if an address has no process, and the peer timeout if a host
  /// does not answer. Later, a process needs the address of just one member.
  std::string addresses = {};
  /// This member's name. Empty means its listed address, or else its host's name and a port.
  std::string name = {};
  int min_size = 1;  ///< The fewest members that may found the job.
  /// A communicator whose processes together make one member, or null. It is used only inside join.
  /// Process i of each member exchanges with process i of the others. All processes of a slice get
  /// the same outcome at the same step, and count by their mean weight.
  Communicator* slice = nullptr;
  /// How long a round waits after half of the members have reached it. Zero waits for all. A late
  /// member loses that round's work, catches up at its next step, and rejoins as a newcomer does,
  /// except that it keeps its SCAFFOLD control variate.
  std::chrono::milliseconds round_deadline{0};
  /// A folder for checkpoints, which members may share. If all members are lost, the job goes on
  /// from the newest state that a founder has, without the codecs' residuals. A damaged file is
  /// skipped with a warning, and one of another model is an error. LocalSteps writes no checkpoint
  /// of a model that is not finite. Synchroniser::load reads the files, on a communicator too.
  std::string checkpoints = {};
  /// The least time between two checkpoints. Zero means after every round. In any case, writing
  /// them never takes over a twentieth of the time.
  std::chrono::milliseconds checkpoint_interval{0};
  /// The longest that a call waits for the team. Zero is no limit. RINGLET_TIMEOUT overrides it.
  std::chrono::milliseconds timeout = std::chrono::minutes(30);
  /// Silence until a member is lost. A shorter round_deadline lowers it, but not below a second.
  /// RINGLET_PEER_TIMEOUT overrides it.
  std::chrono::milliseconds peer_timeout = std::chrono::seconds(10);
  /// `on_change` is called after the members have changed, and `while_waiting` again and again
  /// during a wait. Both run on the program's thread, inside its calls. If either throws, the
  /// member leaves.
  std::function<void(const TeamChange&)> on_change = {};
  std::function<void()> while_waiting = {};
};

}  // namespace RINGLET_INPUTS

/// This process's place in a job whose members come and go. A team serves one synchroniser: an
/// Aggregator or a LocalSteps. The member leaves when the process exits, or when the synchroniser
/// is destroyed or throws any error but `invalid_argument`.
class RINGLET_EXPORT Team {
 public:
  /// Adds one part to the state that is being saved. The bytes are copied at once.
  using Put = std::function<void(std::string_view bytes)>;
  /// Calls `put` for each part of the state. With `brief`, only the small parts that change all the
  /// time are wanted, such as counters.
  using Save = std::function<void(const Put& put, bool brief)>;
  using Load = std::function<void(std::span<const std::string_view> parts, bool brief)>;

  explicit Team(std::shared_ptr<team::Program> program) : program_(std::move(program)) {}

  // Any thread may call these. `members` has the names of this member and of those in the latest
  // round, in alphabetical order. `rank` and `size` follow from that list.
  std::string name() const;
  std::vector<std::string> members() const;
  int rank() const;
  int size() const;
  /// Leaves the team, so that the others go on at once. The synchroniser's calls then fail as
  /// `aborted`.
  void leave();

  /// Adds state for newcomers and checkpoints, such as an optimizer's. `save` and `load` run inside
  /// the synchroniser's calls. Register before you make the synchroniser, or at least before its
  /// first step; an Aggregator's model must be registered before. All members must register the
  /// same names. Registering a name again replaces it.
  void register_state(const std::string& name, Save save, Load load);
  /// The same for memory that outlives the synchroniser.
  void register_state(const std::string& name, std::span<std::byte> memory);
  /// Adds a value that all members must share. Call it before you make the synchroniser. A member
  /// that differs from the team in this value, a tensor or an option gets a mismatch and leaves.
  void require(const std::string& name, const std::string& value);

 private:
  friend class Aggregator;
  friend class LocalSteps;
  [[gnu::visibility("hidden")]] const std::shared_ptr<team::Program>& program() const;
  std::shared_ptr<team::Program> program_;
};

RINGLET_EXPORT Team join_sized(SizedInput options);

/// Returns once this process is in the team. All processes of a slice must call it.
inline Team join(const TeamOptions& options = {}) { return join_sized(SizedInput::of(options)); }

}  // namespace ringlet
