#include "tests/metrics/scrape.hpp"

#include <fstream>

namespace ringlet::test {

std::optional<double> total(const std::string& name, const std::vector<std::string>& pieces,
                            const std::string& text) {
  std::optional<double> sum;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const auto in_line = [&](const std::string& piece) { return line.find(piece) != line.npos; };
    if (line.substr(0, line.find_first_of("{ ")) == name && std::ranges::all_of(pieces, in_line))
      sum = sum.value_or(0) + std::stod(line.substr(line.rfind(' ')));
  }
  return sum;
}

std::vector<std::filesystem::path> stores() {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/shm")) {
    if (entry.path().filename().string().starts_with("ringlet-metrics-")) paths.push_back(entry);
  }
  return paths;
}

JobShape workers(int count, const std::string& job) {
  return {count, {{"RINGLET_METRICS_JOB", job}}};
}

Outcome shell(const std::string& command) {
  FILE* pipe = popen(("exec 2>&1; " + command).c_str(), "r");
  std::string output;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  const int status = pclose(pipe);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
}

AssertionResult has(const std::string& text, const std::string& piece) {
  if (text.find(piece) != text.npos) return AssertionSuccess();
  return AssertionFailure() << "'" << piece << "' is not in:\n" << text;
}

AssertionResult promtool_accepts_the_metrics() {
  const Outcome checked = shell(kRinglet + "metrics | promtool check metrics");
  if (checked.status == 0 && checked.output.empty()) return AssertionSuccess();
  return AssertionFailure() << checked.output << metrics::text();
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

}  // namespace ringlet::test
