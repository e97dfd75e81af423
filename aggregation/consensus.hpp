// Small collectives by which all ranks agree on a value or an error.
#pragma once

#include <ringlet/ringlet.hpp>

#include <array>
#include <map>

namespace ringlet::aggregation {

template <class T>
std::vector<T> gather_all(Communicator& communicator, const T& mine) {
  std::vector<T> all(communicator.size());
  communicator.run(all_gather(&mine, all.data(), sizeof mine, DataType::byte));
  return all;
}

/// Broadcasts the root's items. The other ranks' items change only if the call succeeds.
template <class T>
void copy_from_rank(Communicator& communicator, int root, std::span<T> items) {
  std::vector<T> copy(items.size());
  communicator.run(broadcast(items.data(), copy.data(), items.size_bytes(), DataType::byte, root));
  std::ranges::copy(copy, items.begin());
}

std::string text_from_rank(Communicator& communicator, int root, std::string text);
std::vector<std::string> gather_texts(Communicator& communicator, std::string mine);

/// The settings that all ranks must share, by name, with this rank's values.
using Terms = std::map<std::string, std::string>;

std::string pack_terms(const Terms& terms);
/// Describes the first difference between two packed sets of terms, such as "outer_lr is 0.7 on
/// rank 0, but 1 on rank 2".
std::optional<std::string> first_difference(std::array<std::string_view, 2> packed,
                                            std::array<std::string_view, 2> places);

/// If the ranks' terms differ, throws a mismatch on all of them that names the first difference.
void expect_same(Communicator& communicator, std::string_view subject, const Terms& terms,
                 std::span<const std::string> names_of_ranks = {});

/// Returns, on all ranks, the error of the lowest rank that has one. The message names that rank.
std::optional<Error> first_error(Communicator& communicator, const std::optional<Error>& own);

/// If `check` throws an invalid_argument on any rank, this throws it on all.
void check_everywhere(Communicator& communicator, const std::function<void()>& check);

/// If `calls` throws an Error on any rank that goes on, this throws one on all of them.
void run_agreed(Communicator& communicator, const std::function<void()>& calls);

}  // namespace ringlet::aggregation
