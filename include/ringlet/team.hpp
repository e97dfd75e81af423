// Training that outlives its machines. Every machine runs the same program, the first time and
// after any restart:
//
//   ringlet::Team team = ringlet::join();  //
//   RINGLET_RENDEZVOUS=host0:29500,host1:29500,host2:29500 ringlet::LocalSteps sync(team,
//   parameters, ringlet::diloco(20)); while (sync.rounds() < 1000) { ...; sync.step(lr); }
#pragma once

#include <ringlet/aggregation.hpp>

namespace ringlet {

namespace team {
class Program;
}

/// Of the members that take part in rounds, by their names.
struct TeamChange {
  std::vector<std::string> members;
  std::vector<std::string> joined;
  std::vector<std::string> left;  ///< Or were lost, or are late.
};

inline namespace RINGLET_INPUTS {

struct TeamOptions {
  /// Such as "host0:29500,host1:29500,host2:29500". Empty is RINGLET_RENDEZVOUS. A majority of them
  /// founds the job. After that, any member's address will do.
  std::string addresses = {};
  std::string name =
      {};            ///< Empty is the listed address that it has, or its host's name and a port.
  int min_size = 1;  ///< The fewest members that may found the job.
  /// The processes that make one member together, or null. It is used only inside join.
  Communicator* slice = nullptr;
  /// A round closes so long after half of the members have reached it. Zero waits for all.
  std::chrono::milliseconds round_deadline{0};
  /// A folder. If everybody is lost, the job goes on from the newest checkpoint that a founder has.
  std::string checkpoints = {};
  /// The least time between two. Writing them never takes over a twentieth of the time.
  std::chrono::milliseconds checkpoint_interval{0};
  /// As Options's. The first bounds each wait for the team. A round deadline shortens the second,
  /// down to a second.
  std::chrono::milliseconds timeout = std::chrono::minutes(30);
  std::chrono::milliseconds peer_timeout = std::chrono::seconds(10);
  /// These two run on the program's thread, inside its calls. If one throws, the member leaves.
  std::function<void(const TeamChange&)> on_change = {};
  std::function<void()> while_waiting = {};
};

}  // namespace RINGLET_INPUTS

/// This process's place in a job whose members come and go. It serves one Aggregator or LocalSteps,
/// and leaves when that is destroyed or has failed.
class RINGLET_EXPORT Team {
 public:
  /// Takes one part of some state, and copies it at once.
  using Put = std::function<void(std::string_view bytes)>;
  /// With `brief`, only the small parts that change all the time are wanted, such as counters.
  using Save = std::function<void(const Put& put, bool brief)>;
  using Load = std::function<void(std::span<const std::string_view> parts, bool brief)>;

  explicit Team(std::shared_ptr<team::Program> program) : program_(std::move(program)) {}

  // Any thread may call these. The members are those of the latest round and this one, by name.
  std::string name() const;
  std::vector<std::string> members() const;
  int rank() const;
  int size() const;
  /// The others go on at once. The synchroniser's calls fail from then on.
  void leave();

  /// More state for newcomers and checkpoints, such as an optimizer's. The two functions run inside
  /// the synchroniser's calls. Register it before that is made, or at least before its first step.
  /// An Aggregator's model must come before. A name's earlier registration is replaced.
  void register_state(const std::string& name, Save save, Load load);
  /// The same for memory that outlives the synchroniser.
  void register_state(const std::string& name, std::span<std::byte> memory);
  /// Before the synchroniser is made: a member with another value is refused.
  void require(const std::string& name, const std::string& value);

 private:
  friend class Aggregator;
  friend class LocalSteps;
  [[gnu::visibility("hidden")]] const std::shared_ptr<team::Program>& program() const;
  std::shared_ptr<team::Program> program_;
};

RINGLET_EXPORT Team join_sized(SizedInput options);

/// Returns once this process is in the team. With a slice, all its processes call it.
inline Team join(const TeamOptions& options = {}) { return join_sized(SizedInput::of(options)); }

}  // namespace ringlet
