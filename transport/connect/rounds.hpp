// The exchanges of one init. In each, every rank gives all others a value, or the reason why it
// cannot start.
#pragma once

#include "base/fair_mutex.hpp"
#include "base/wire.hpp"
#include "transport/connect/bootstrap/bootstrap.hpp"

namespace ringlet {

/// Something that all ranks must share.
struct Term {
  std::string name;
  std::string value;
  static void fields(auto& self, auto& visit) { visit(self.name, self.value); }
};

/// The version, which comes first, and the settings that all ranks must share.
std::vector<Term> terms_of(const Settings& settings);

/// The caller holds the data lock, which is released while waiting.
class Rounds {
 public:
  Rounds(const Bootstrap& bootstrap, FairMutex& mutex, const bool& is_exiting)
      : bootstrap(bootstrap), mutex(mutex), is_exiting_(is_exiting) {}

  /// Runs `make` on each rank, and returns all ranks' results. If it throws on any rank, or the
  /// ranks' `terms` differ, all ranks throw.
  template <class Make>
  std::vector<std::invoke_result_t<Make>> run(const std::vector<Term>& terms, Make make) {
    std::vector<std::invoke_result_t<Make>> values;
    for (const std::string& body : exchange(terms, [&] { return pack(make()); }))
      values.push_back(unpack<std::invoke_result_t<Make>>(body));
    return values;
  }

  // From the first round on.
  const std::string& host_name(int rank) const { return host_names_[rank]; }
  std::string who(int rank) const { return fmt::format("rank {} ({})", rank, host_name(rank)); }

  const Bootstrap& bootstrap;
  FairMutex& mutex;

 private:
  std::vector<std::string> exchange(std::vector<Term> terms,
                                    const std::function<std::string()>& make);

  const bool& is_exiting_;
  std::vector<std::string> host_names_;
};

/// For a rank that cannot run its rounds: makes all ranks, this one included, throw `problem`.
[[noreturn]] void refuse_to_start(const Bootstrap& bootstrap, const std::string& problem);

}  // namespace ringlet
