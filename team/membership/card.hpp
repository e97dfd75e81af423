// Cards: what each process tells the others about itself whenever an epoch is formed.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "transport/process_id.hpp"

namespace ringlet::team {

/// Random, and shared by the processes of a slice. A restarted member has a new id.
using MemberId = std::uint64_t;

/// What a job was founded with. A job that is founded again counts as another job.
struct Charter {
  std::uint64_t job = 0;
  std::vector<std::uint64_t> addresses;  ///< Digests of the listed addresses.
  int min_size = 1;
  bool majority_only = false;
  static void fields(auto& self, auto& visit) {
    visit(self.job, self.addresses, self.min_size, self.majority_only);
  }
};

struct Voter {
  MemberId id = 0;
  std::uint64_t address = 0;  ///< The digest of the listed address that it has, or zero.
  bool is_witness = false;
  static void fields(auto& self, auto& visit) { visit(self.id, self.address, self.is_witness); }
};

/// One set of members. Epochs that have been formed have rising numbers.
struct Epoch {
  std::uint64_t number = 0;
  std::uint64_t id = 0;
  std::vector<Voter> voters;
  static void fields(auto& self, auto& visit) { visit(self.number, self.id, self.voters); }
};

/// How far the job's changes of state have got. `last` and `pending` are ids of changes, or zero.
struct Progress {
  bool operator==(const Progress&) const = default;

  std::uint64_t commits = 0;
  std::uint64_t last = 0;
  std::uint64_t pending = 0;  ///< A change that may or may not have been committed.
};

/// What a process knows of its job. It is blank until the process has tried to form an epoch.
struct Past {
  Charter charter;
  /// The last epoch that is known to have been formed, and all that may have been formed since. If
  /// none is known, the first entry has the number zero.
  std::vector<Epoch> epochs;
  Progress progress;
  std::vector<MemberId> dead;  ///< Members that have died, or left for good.
  static void fields(auto& self, auto& visit) {
    visit(self.charter, self.epochs, self.progress, self.dead);
  }
};

struct Card {
  MemberId member = 0;
  ProcessId process = 0;
  int index = 0;  ///< In its slice.
  int processes = 1;
  std::string name;
  std::string door;
  std::uint64_t address = 0;  ///< As Voter's.
  bool is_witness = false;
  // The process's options. They travel here since the chair or a meeting's host may be a witness,
  // which has none of its own.
  int min_size = 1;
  std::optional<Duration> round_deadline = {};
  std::optional<Duration> checkpoint_interval = {};

  std::uint64_t nonce = 0;
  Charter charter;      ///< Of the job that the process wants to be in.
  bool founds = false;  ///< That job is new.
  bool leaves = false;
  Past past;
  std::vector<std::uint64_t> forgotten;  ///< Jobs of which it once had a past.
  std::uint64_t applied = 0;             ///< The last change that it has applied.
  std::uint64_t held = 0;                ///< The change that it is ready to apply, or zero.
  bool has_state = false;
  bool is_active = false;

  static void fields(auto& self, auto& visit) {
    visit(self.member, self.process, self.index, self.processes, self.name, self.door, self.address,
          self.is_witness, self.min_size, self.round_deadline, self.checkpoint_interval, self.nonce,
          self.charter, self.founds, self.leaves, self.past, self.forgotten, self.applied,
          self.held, self.has_state, self.is_active);
  }
};

/// A member: the cards of all its processes, in their order.
using Slice = std::span<const Card>;

/// The members that have all their processes among the cards. A member's cards must be adjacent.
std::vector<Slice> whole_slices(std::span<const Card> cards);

}  // namespace ringlet::team
