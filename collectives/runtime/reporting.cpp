// The ticker's part in finding out why a job waits.
#include "collectives/runtime/runtime.hpp"
#include "topology/machine.hpp"

namespace ringlet {

// Each process tells those that wait for it where its own waits lead. So word of the root travels
// up every chain of waits, also from one communicator to another.
void Runtime::follow_waits() {
  const auto groups = registry_.living();
  std::optional<WaitRoot> root;
  for (const auto& group : groups) {
    const std::optional<WaitRoot> found = group->root_of_waits();
    if (found && (!root || found->is_nearer_than(*root))) root = found;
  }
  const ProcessId self = observer_.process();
  if (root && root->process == self) root.emplace();  // The waits form a cycle.
  if (!root) root = WaitRoot::at(self, this_machine().name);
  if (root->process != 0 && root->rank < 0) root->rank = observer_.job_rank_of(root->process);
  if (std::exchange(observer_.root, *root).process == root->process) return;
  for (const auto& group : groups) group->tell_waiters();
}

void Runtime::answer_questions() {
  {
    const auto control = membership_.lock();
    for (const auto& question : membership_.inquiries().take_questions())
      questions_.push_back(question);
  }
  if (questions_.empty()) return;
  observe::ProcessReport report = observer_.report();
  const auto wants_stack = [&](const auto& asked) {
    return asked.second.stack_after > 0 && report.away >= asked.second.stack_after;
  };
  const Unlocked writing(data_mutex);
  if (std::ranges::any_of(questions_, wants_stack)) {
    const std::optional<std::string> stack = python_stack_.poll(observer_.now());
    if (!stack) return;
    report.stack = *stack;
  }
  report.address = links_.address();
  const std::string text = json_of(report);
  const auto control = membership_.lock();
  for (const auto& [id, question] : std::exchange(questions_, {}))
    membership_.inquiries().answer(id, text);
  membership_.poll();
}

void Runtime::sample_links(Duration now) {
  constexpr Duration kPeriod{500};
  links_.sample(std::chrono::duration<double>(now - std::exchange(sampled_at_, now)).count());
  if (now - links_taken_at_ < kPeriod) return;
  const std::vector<HostLink> links = links_.take_samples();
  const std::chrono::duration<double> seconds = now - std::exchange(links_taken_at_, now);
  if (links.empty()) return;
  const std::lock_guard lock(data_mutex);
  if (!threads_end_) observer_.add_links(links, seconds.count());
}

}  // namespace ringlet
