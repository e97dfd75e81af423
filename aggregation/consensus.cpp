#include "aggregation/consensus.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/wire.hpp"

namespace ringlet::aggregation {
namespace {

struct Term {
  std::string key;
  std::string value;
  static void fields(auto& self, auto& visit) { visit(self.key, self.value); }
};

std::string text_from_rank(Communicator& communicator, int root, std::string text) {
  std::size_t size = text.size();
  copy_from_rank(communicator, root, std::span(&size, 1));
  text.resize(size);
  copy_from_rank(communicator, root, std::span<char>(text));
  return text;
}

}  // namespace

void expect_same(Communicator& communicator, std::string_view subject, const Terms& terms) {
  std::vector<Term> list;
  list.reserve(terms.size());
  for (const auto& [key, value] : terms) list.push_back({key, value});
  const std::string text = pack(list);
  std::uint64_t digest = 0;
  for (const unsigned char letter : text) digest = mix(digest, letter);

  const auto digests = gather_all(communicator, digest);
  const auto odd = std::ranges::find_if(digests, [&](auto other) { return other != digests[0]; });
  if (odd == digests.end()) return;

  const std::array ranks = {0, static_cast<int>(odd - digests.begin())};
  std::map<std::string, std::array<std::optional<std::string>, 2>> sides;
  for (const int side : {0, 1}) {
    for (Term& term : unpack<std::vector<Term>>(text_from_rank(communicator, ranks[side], text)))
      sides[term.key][side] = std::move(term.value);
  }
  for (const auto& [key, values] : sides) {
    if (values[0] == values[1]) continue;
    throw Error(ErrorCode::mismatch,
                fmt::format("{}: {} is {} on rank 0, but {} on rank {}", subject, key,
                            values[0].value_or("missing"), values[1].value_or("missing"), ranks[1]),
                {ranks[1]});
  }
}

void check_everywhere(Communicator& communicator, const std::function<void()>& check) {
  std::string problem;
  int rank = 0;
  run_agreed(communicator, [&] {
    try {
      check();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument) throw;
      problem = error.what();
    }
    const auto refusals = gather_all<char>(communicator, problem.empty() ? 0 : 1);
    rank = static_cast<int>(std::ranges::find(refusals, 1) - refusals.begin());
    if (rank < communicator.size()) problem = text_from_rank(communicator, rank, problem);
  });
  if (!problem.empty())
    throw Error(ErrorCode::invalid_argument, fmt::format("on rank {}, {}", rank, problem), {rank});
}

void run_agreed(Communicator& communicator, const std::function<void()>& calls) {
  try {
    calls();
  } catch (const Error& error) {
    communicator.agree(false);
    communicator.abort(error.what());  // In case no call has failed it.
    throw;
  }
  if (communicator.agree(true)) return;
  communicator.run(barrier());  // The other rank's failure reaches this call.
  fail(ErrorCode::aborted, "the round failed on another rank");
}

}  // namespace ringlet::aggregation
