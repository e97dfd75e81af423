// The commands that look at a cluster. With no blueprint they join the job, and rank 0 prints.
#pragma once

#include <ringlet/cluster.hpp>

namespace ringlet {

void print_topology(const std::optional<Blueprint>& blueprint, std::string_view format);

struct Question {
  std::string collective = "allreduce";
  std::string bytes = "1M";
  std::string type = "f32";
  std::string codec;
  bool json = false;
};
void simulate(const std::optional<Blueprint>& blueprint, const Question& question);

struct ProofScope {
  static constexpr int kMostRanks = 4096;
  int ranks = 0;
  std::string collective;
  std::string algorithm;
};
void prove_algorithms(const std::optional<Blueprint>& blueprint, const ProofScope& scope);

struct Calibration {
  std::string output = "profile.json";
  double seconds = 30;
  bool check = false;
  bool verbose = false;
};
void calibrate(const Calibration& options);

/// A call whose larger buffer has about `bytes` bytes. Its root is 0, and its pointers are null.
Call call_of(Collective collective, std::size_t bytes, DataType type, int ranks);
/// Collective. Returns every rank's text.
std::vector<std::string> gather_texts(Communicator& world, std::string_view mine);

}  // namespace ringlet
