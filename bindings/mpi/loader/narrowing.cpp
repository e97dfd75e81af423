// Stands in for the `_c` collectives in an MPI that lacks them. A program such as mpi4py calls them
// if their names exist, and this library makes them exist.
#include <climits>
#include <mutex>
#include <set>

#include "bindings/mpi/loader/loader.hpp"

namespace ringlet::mpi {
namespace {

/// A letter for each argument up to the communicator: n is a count, l a list of counts or of
/// displacements, L such a list on the root alone, and r the root.
std::string_view arguments_of(std::string_view function) {
  static constexpr std::pair<std::string_view, std::string_view> kCollectives[] = {
      {"bcast", ".n.r."},
      {"allgatherv", ".n..ll.."},
      {"allgather", ".n..n.."},
      {"gatherv", ".n..LL.r."},
      {"gather", ".n..n.r."},
      {"scatterv", ".LL..n.r."},
      {"reduce_scatter_block", "..n..."},
      {"reduce_scatter", "..l..."},
      {"scatter", ".n..n.r."},
      {"alltoallv", ".ll..ll.."},
      {"alltoallw", ".ll..ll.."},
      {"alltoall", ".n..n.."},
  };
  for (const auto& [name, arguments] : kCollectives) {
    if (function.find(name) != function.npos) return arguments;
  }
  return "..n";
}

int ask(const char* question, Word comm) {
  int answer = 0;
  std::apply(find_function(question), Words{comm, reinterpret_cast<Word>(&answer)});
  return answer;
}

/// MPI may read a non-blocking call's lists until the call ends, so they are never freed.
const int* keep(const std::vector<int>& list) {
  static std::mutex mutex;
  static auto& lists = *new std::set<std::vector<int>>;
  const std::lock_guard lock(mutex);
  return lists.insert(list).first->data();
}

/// The length of a list argument, or zero if this rank ignores the list.
int length_of_list(std::string_view arguments, char kind, const Words& words) {
  const Word comm = words[arguments.size() - 1];
  const int root = static_cast<int>(words[arguments.size() - 2]);
  if (ask("PMPI_Comm_test_inter", comm) == 0 || arguments == "..l...")
    return kind == 'l' || root == ask("PMPI_Comm_rank", comm) ? ask("PMPI_Comm_size", comm) : 0;
  return kind == 'l' || root < 0 ? ask("PMPI_Comm_remote_size", comm) : 0;
}

}  // namespace

int call_narrowed(const Entry& entry, const Words& words) {
  const std::string name = as_word(entry.name);
  const std::string_view arguments = arguments_of(name);
  const bool blocks = !name.starts_with("mpi_i") && !name.ends_with("_init_c");
  Words narrowed = words;
  std::array<std::vector<int>, std::tuple_size_v<Words>> lists;
  bool fits = true;
  const auto narrow = [&](std::int64_t number) {
    fits &= number >= INT_MIN && number <= INT_MAX;
    return static_cast<int>(number);
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == 'n') narrow(static_cast<std::int64_t>(words[i]));
    if (std::tolower(arguments[i]) != 'l' || words[i] == 0) continue;
    lists[i].resize(length_of_list(arguments, arguments[i], words));
    std::transform(reinterpret_cast<const std::int64_t*>(words[i]),
                   reinterpret_cast<const std::int64_t*>(words[i]) + lists[i].size(),
                   lists[i].begin(), narrow);
    narrowed[i] = reinterpret_cast<Word>(blocks ? lists[i].data() : keep(lists[i]));
  }
  if (fits) return std::apply(entry.next, narrowed);
  warn(std::string(entry.name) + ": the program's MPI takes no count over 2147483647");
  return kUnavailable;
}

}  // namespace ringlet::mpi
