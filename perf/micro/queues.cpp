#include <benchmark/benchmark.h>

#include <memory>

#include "shm/doorbell.hpp"
#include "shm/queue.hpp"

namespace ringlet {
namespace {

void pass(QueueWriter& writer, QueueReader& reader) {
  while (writer.next() == nullptr) relax();
  writer.publish(-1);
  while (reader.front() == nullptr) relax();
  reader.pop();
}

/// The cost of the instructions alone: no cache line moves between cores.
void queue_on_one_core(benchmark::State& state) {
  const auto queue = std::make_unique<Queue>();
  QueueWriter writer(*queue);
  QueueReader reader(*queue);
  while (state.KeepRunning()) pass(writer, reader);
}
BENCHMARK(queue_on_one_core);

/// Two cores swap a cell, which is the floor for a small allreduce.
void queue_exchange(benchmark::State& state) {
  static Queue queues[2];
  static QueueWriter writers[] = {QueueWriter(queues[0]), QueueWriter(queues[1])};
  static QueueReader readers[] = {QueueReader(queues[1]), QueueReader(queues[0])};
  QueueWriter writer = writers[state.thread_index()];
  QueueReader reader = readers[state.thread_index()];
  while (state.KeepRunning()) pass(writer, reader);
  writers[state.thread_index()] = writer;
  readers[state.thread_index()] = reader;
}
BENCHMARK(queue_exchange)->Threads(2)->UseRealTime();

}  // namespace
}  // namespace ringlet
