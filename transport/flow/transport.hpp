// All of a process's flows. Its communicators share them, and the data lock guards them.
#pragma once

#include "transport/flow/flow.hpp"

namespace ringlet {

class Transport {
 public:
  /// For the two callbacks, see PostOffice.
  Transport(Links& links, std::function<bool(std::uint64_t id)> has_ended,
            std::function<std::uint64_t(ProcessId)> probe);

  Links& links() { return links_; }
  BufferPool& buffers() { return office_.buffers; }
  Meters& meters() { return office_.meters; }
  std::deque<Post>& posts() { return office_.posts; }

  bool is_new() const { return is_new_; }
  /// Null for a process that is not known. A flow is kept at least while it is shared.
  std::shared_ptr<Flow> find(ProcessId id);
  std::shared_ptr<Flow> add(ProcessId id, std::string host_name, bool is_neighbour,
                            std::unique_ptr<Link> link);

  /// Serves every flow. True if anything moved.
  bool serve();
  /// Call it every tick, after serving. Returns the processes that it has forgotten.
  std::vector<ProcessId> tick(Duration now);

  void say_goodbye();
  /// Sends the acknowledgements that are due. True if all that was sent has been delivered.
  bool settle();
  /// At exit. No flow is served any more.
  void close();

 private:
  Links& links_;
  PostOffice office_;
  std::map<ProcessId, std::shared_ptr<Flow>> flows_;
  bool is_new_ = true;  // It has never had a flow.
  std::uint64_t ticks_ = 0;
};

}  // namespace ringlet
