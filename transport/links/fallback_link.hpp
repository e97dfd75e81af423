// A link over UCX that falls back to a stream link if UCX has never carried an acknowledged
// message. Start-up has tested the stream's path, but UCX uses other ports and picks its own
// addresses.
#pragma once

#include "base/log.hpp"
#include "transport/links/stream/stream_link.hpp"

namespace ringlet {

/// What all of a process's links have learned about UCX so far.
struct UcxRecord {
  bool has_worked = false;
  bool has_failed = false;
};

/// Sends over whichever link Path::carrier names, and receives from both.
class FallbackLink final : public Link {
 public:
  FallbackLink(std::unique_ptr<Link> ucx, StreamLinks& streams, const std::shared_ptr<Path>& path,
               UcxRecord& record, std::string host_name)
      : ucx_(std::move(ucx)),
        stream_(streams, path),
        carrier_(path->carrier),
        record_(record),
        host_name_(std::move(host_name)) {
    ucx_->on_arrival = stream_.on_arrival = [this](const Header& header, Stamp stamp) {
      return on_arrival(header, stamp);
    };
  }

  Region acquire(std::size_t bytes) override { return stream_.acquire(bytes); }

  bool send(const Header& header, const Region& region, Stamp stamp) override {
    // The other process can finish its init, and write to us, before we have its addresses.
    if (carrier_ == Carrier::undecided) return false;
    if (!has_tried_ && record_.has_failed && !record_.has_worked) carrier_ = Carrier::stream;
    if (carrier_ == Carrier::stream) return stream_.send(header, region, stamp);
    has_tried_ = true;
    return ucx_->send(header, region, stamp);
  }

  bool receive(Message& message) override {
    if (ucx_->receive(message)) {
      if (message.stamp.received > 0 && is_on_trial()) is_proven_ = record_.has_worked = true;
      return true;
    }
    if (!stream_.receive(message)) return false;
    if (is_on_trial()) turn();  // The other process has given up on UCX.
    return true;
  }

  void cancel() override {
    ucx_->cancel();
    stream_.cancel();
    has_just_turned_ = false;
  }

  LinkState poll() override {
    if (has_just_turned_) return {0, false, "UCX does not get through"};
    return carrier_ == Carrier::stream ? stream_.poll() : ucx_->poll();
  }

  void spread_over(int connections) override {
    ucx_->spread_over(connections);
    stream_.spread_over(connections);
  }

  void try_another_way() override {
    // Where UCX reaches others, it may just be slow to connect, and gets a second try.
    if (!is_on_trial() || (record_.has_worked && !std::exchange(had_second_try_, true))) return;
    log(std::exchange(record_.has_failed, true) ? LogLevel::info : LogLevel::warning,
        "UCX does not get through to {}, so data goes over Ringlet's own TCP connections. Behind a "
        "firewall, open more ports after RINGLET_PORT",
        host_name_);
    turn();
  }

 private:
  using Carrier = Path::Carrier;

  bool is_on_trial() const { return carrier_ == Carrier::ucx && !is_proven_; }
  void turn() {
    carrier_ = Carrier::stream;
    has_just_turned_ = has_tried_;
  }

  std::unique_ptr<Link> ucx_;
  StreamLink stream_;
  Carrier& carrier_;
  UcxRecord& record_;
  std::string host_name_;
  bool has_tried_ = false;  // To send by UCX.
  bool is_proven_ = false;  // UCX has carried a message, and its acknowledgement.
  bool had_second_try_ = false;
  bool has_just_turned_ = false;  // What UCX was given is yet to be sent again.
};

}  // namespace ringlet
