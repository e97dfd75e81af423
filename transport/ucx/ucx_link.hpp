#pragma once

#include "transport/ucx/library.hpp"
#include "transport/ucx/network.hpp"

namespace ringlet {

class UcxLink final : public Link {
 public:
  static constexpr unsigned kMessageId = 0;

  UcxLink(Network& network, std::uint64_t peer);
  ~UcxLink() override;

  std::byte* reserve(std::size_t bytes) override;
  void commit(const Header& header) override;
  bool settled() const override { return *in_flight_ == 0; }
  Arrival front() override;
  void pop() override { arrived_.pop_front(); }
  Message take() override;
  std::string_view broken() override { return broken_; }

  static ucs_status_t on_message(void* network, const void* header, std::size_t header_length,
                                 void* data, std::size_t length, const ucp_am_recv_param_t* param);

  std::string address;

 private:
  struct Envelope;
  struct Send;

  void connect();
  void break_off(ucs_status_t status);

  Network& network_;
  std::uint64_t peer_;
  ucp_ep_h endpoint_ = nullptr;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::shared_ptr<int> in_flight_ = std::make_shared<int>(0);  // Sends may outlive the link.
  std::list<Message> arrived_;
  std::string broken_;
};

}  // namespace ringlet
