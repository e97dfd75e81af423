#include "aggregation/consensus.hpp"

#include <algorithm>

#include "base/wire.hpp"
#include "compression/checksum.hpp"

namespace ringlet::aggregation {
namespace {

struct Term {
  std::string key;
  std::string value;
  static void fields(auto& self, auto& visit) { visit(self.key, self.value); }
};

std::size_t checked(std::size_t length) {
  if (length > std::size_t{256} << 20)
    fail(ErrorCode::system, "a text from another rank claims {} bytes", length);
  return length;
}

}  // namespace

std::string text_from_rank(Communicator& communicator, int root, std::string text) {
  std::size_t size = text.size();
  copy_from_rank(communicator, root, std::span(&size, 1));
  text.resize(checked(size));
  copy_from_rank(communicator, root, std::span<char>(text));
  return text;
}

std::vector<std::string> gather_texts(Communicator& communicator, std::string mine) {
  const std::vector<std::size_t> sizes = gather_all(communicator, mine.size());
  const std::size_t stride = checked(std::ranges::max(sizes));
  mine.resize(stride);
  std::string padded(stride * sizes.size(), 0);
  communicator.run(all_gather(mine.data(), padded.data(), stride, DataType::byte));
  std::vector<std::string> all(sizes.size());
  for (std::size_t rank = 0; rank < all.size(); ++rank)
    all[rank] = padded.substr(rank * stride, sizes[rank]);
  return all;
}

std::string pack_terms(const Terms& terms) {
  std::vector<Term> list;
  list.reserve(terms.size());
  for (const auto& [key, value] : terms) list.push_back({key, value});
  return pack(list);
}

std::optional<std::string> first_difference(std::array<std::string_view, 2> packed,
                                            std::array<std::string_view, 2> places) {
  std::map<std::string, std::array<std::optional<std::string>, 2>> sides;
  for (const int side : {0, 1}) {
    for (Term& term : unpack<std::vector<Term>>(packed[side]))
      sides[term.key][side] = std::move(term.value);
  }
  for (const auto& [key, values] : sides) {
    if (values[0] == values[1]) continue;
    return fmt::format("{} is {} on {}, but {} on {}", key, values[0].value_or("missing"),
                       places[0], values[1].value_or("missing"), places[1]);
  }
  return std::nullopt;
}

void expect_same(Communicator& communicator, std::string_view subject, const Terms& terms,
                 std::span<const std::string> names_of_ranks) {
  const std::string text = pack_terms(terms);
  const auto digests = gather_all(communicator, checksum_of(text));
  const auto odd = std::ranges::find_if(digests, [&](auto other) { return other != digests[0]; });
  if (odd == digests.end()) return;

  const auto rank = static_cast<int>(odd - digests.begin());
  const std::string first = text_from_rank(communicator, 0, text);
  const std::string other = text_from_rank(communicator, rank, text);
  const auto name = [&](int of) {
    return names_of_ranks.empty() ? fmt::format("rank {}", of) : names_of_ranks[of];
  };
  if (const auto difference = first_difference({first, other}, {name(0), name(rank)}))
    throw Error(ErrorCode::mismatch, fmt::format("{}: {}", subject, *difference), {rank});
}

std::optional<Error> first_error(Communicator& communicator, const std::optional<Error>& own) {
  const auto codes =
      gather_all(communicator, own ? static_cast<std::uint8_t>(own->code()) : std::uint8_t{0});
  const auto first = std::ranges::find_if(codes, [](std::uint8_t code) { return code != 0; });
  if (first == codes.end()) return std::nullopt;
  const auto rank = static_cast<int>(first - codes.begin());
  return Error(static_cast<ErrorCode>(*first),
               text_from_rank(communicator, rank, own ? own->what() : ""), {rank});
}

void check_everywhere(Communicator& communicator, const std::function<void()>& check) {
  std::optional<Error> problem;
  run_agreed(communicator, [&] {
    try {
      check();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument) throw;
      problem = error;
    }
    problem = first_error(communicator, problem);
  });
  if (!problem) return;
  throw Error(problem->code(), fmt::format("on rank {}, {}", problem->ranks()[0], problem->what()),
              problem->ranks());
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
