// Control streams between hosts.
//
// Only the side that greeted writes. So when its process ends, nothing lies unread in its socket,
// and the kernel sends the rest and then FIN. In every other case we close with a reset. A FIN
// therefore shows that the process ended, and that the reader has all that it wrote. A stream with
// an announcement still unwritten is not vouched for, and ends with a reset too.
#pragma once

#include "transport/links.hpp"
#include "transport/links/stream/switchboard.hpp"

namespace ringlet {

class ControlStream final : public Stream {
 public:
  /// Wraps a connection that another process has begun.
  ControlStream(Switchboard& switchboard, std::unique_ptr<Connection> connection);
  /// Begins a stream, which breaks if bytes go unacknowledged for `patience`.
  ControlStream(Switchboard& switchboard, std::shared_ptr<Path> path, Duration patience);

  std::size_t write(std::string_view bytes) override;
  State read(std::string& bytes, bool thorough) override;
  void vouch(bool is_complete) override;
  std::chrono::microseconds round_trip() const override;
  Duration time_to_set_up() const override;

 private:
  State finish_dialling();

  Switchboard& switchboard_;
  std::shared_ptr<Path> path_;
  Duration patience_{};
  std::shared_ptr<Dialling> dialling_;
  std::unique_ptr<Connection> connection_;
  std::size_t being_written_ = 0;
};

}  // namespace ringlet
