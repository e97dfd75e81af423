#pragma once

#include <map>
#include <set>

#include "transport/links/ucx/library.hpp"
#include "transport/links/ucx/network.hpp"

namespace ringlet {

class UcxLink final : public Link {
 public:
  static constexpr unsigned kMessageId = 0;

  UcxLink(Network& network, std::uint64_t peer);
  ~UcxLink() override;

  std::byte* reserve(std::size_t bytes) override;
  void commit(const Header& header) override;
  std::uint64_t mark() const override { return sent_; }
  bool settled(std::uint64_t mark) const override {
    return in_flight_->numbers.empty() || *in_flight_->numbers.begin() >= mark;
  }
  Arrival front() override;
  void pop() override { arrived_.pop_front(); }
  Message take() override;
  std::string_view check_health() override { return broken_; }
  bool proves_death() const override { return closed_; }

  static ucs_status_t on_message(void* network, const void* header, std::size_t header_length,
                                 void* data, std::size_t length, const ucp_am_recv_param_t* param);

  std::string address;

 private:
  /// The sends that UCX is not done with. They may outlive the link.
  struct InFlight {
    std::set<std::uint64_t> numbers;
    bool any_went_out = false;
  };
  struct Envelope;
  struct Send;

  void file(std::uint64_t number, Message message);
  void connect();
  void break_off(ucs_status_t status);

  Network& network_;
  std::uint64_t peer_;
  ucp_ep_h endpoint_ = nullptr;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::shared_ptr<InFlight> in_flight_ = std::make_shared<InFlight>();
  std::list<Message> arrived_;
  std::map<std::uint64_t, Message> early_;  // They overtook another. By number.
  std::string broken_;
  bool closed_ = false;  // By the other end. A failure to connect may be a cut link.
};

}  // namespace ringlet
