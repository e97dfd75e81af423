#include "collectives/observe/trace.hpp"

#include <fcntl.h>

#include "base/json.hpp"
#include "base/log.hpp"

namespace ringlet::observe {
namespace {

constexpr std::size_t kLongestTrace = std::size_t{256} << 20;
constexpr int kMostTracks = 10'000;  // For each rank: no two ranks' tracks may have one number.

// The wall clock lines hosts up. Counted from 1970, a double would not tell short calls apart.
double seconds_this_month() {
  using namespace std::chrono;
  const auto now = system_clock::now();
  const year_month_day today(floor<days>(now));
  return duration<double>(now - sys_days(today.year() / today.month() / 1)).count();
}

}  // namespace

Trace::Trace(std::string path, int rank)
    : path_(std::move(path)),
      pid_(rank + 1),
      clock_offset_(seconds_this_month() - metrics::host_seconds()),
      file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (!file_) stop(errno_text());
  buffer_ = fmt::format(
      R"([{{"ph":"M","name":"process_name","pid":{},"args":{{"name":"rank {}","version":1}}}})",
      pid_, rank);
}

Trace::~Trace() {
  buffer_ += "]\n";
  written_ = 0;
  flush();
}

void Trace::add_collective(int& track, const Members& members, const Entry& entry,
                           const Record& record, double begin, double end) noexcept {
  if (!file_) return;
  const std::size_t whole = buffer_.size();
  try {
    const auto out = std::back_inserter(buffer_);
    if (track == 0) {
      track = (pid_ + 7) * kMostTracks + tracks_++ % kMostTracks;
      fmt::format_to(
          out,
          ",\n"
          R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":{},"id":"{:016x}"}}}})",
          pid_, track, json_text(members.name), members.id);
    }
    const Tally& kind = *entry.tally;
    fmt::format_to(
        out,
        ",\n"
        R"({{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},)"
        R"("args":{{"number":{},"algorithm":"{}","transport":"{}","input":{},"output":{}}}}})",
        name_of_call(record.signature), pid_, track, microseconds(begin), (end - begin) * 1e6,
        record.number, kind.algorithm, kind.transport, entry.logical.sent, entry.logical.received);
  } catch (const std::exception&) {  // Out of memory. The event is left out.
    buffer_.resize(whole);
  }
}

// Sends and receives overlap, so each is a pair of async events with an id of its own.
void Trace::add_tagged(const std::string& communicator, const Tally& tally, int peer,
                       std::int64_t tag, std::size_t bytes, double begin, double end) {
  if (!file_) return;
  const std::string common =
      fmt::format(R"("name":"{}","cat":"message","pid":{},"id2":{{"local":"{:#x}"}})",
                  name_of(tally.collective), pid_, ++tagged_);
  buffer_ += fmt::format(
      ",\n"
      R"({{"ph":"b",{0},"ts":{1:.3f},"args":{{"communicator":{2},"peer":{3},"tag":{4},"bytes":{5}}}}})"
      ",\n"
      R"({{"ph":"e",{0},"ts":{6:.3f}}})",
      common, microseconds(begin), json_text(communicator), peer, tag, bytes, microseconds(end));
}

void Trace::flush() {
  const bool full = (written_ += buffer_.size()) > kLongestTrace;
  if (full) buffer_ += "]\n";
  for (std::string_view rest = buffer_; file_ && !rest.empty();) {
    const ssize_t bytes = write(file_.get(), rest.data(), rest.size());
    if (bytes < 0 && errno != EINTR) stop(errno_text());
    rest.remove_prefix(std::max<ssize_t>(bytes, 0));
  }
  buffer_.clear();
  if (full && file_) stop(fmt::format("it has reached {} MB", kLongestTrace >> 20));
}

void Trace::stop(std::string_view why) {
  log(LogLevel::warning, "RINGLET_TRACE: {} is not written further: {}", path_, why);
  file_ = {};
}

}  // namespace ringlet::observe
