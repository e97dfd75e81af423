// The job's secret, as OpenSSL needs it: TLS 1.3 with a pre-shared key and no certificates.
#pragma once

#include <openssl/types.h>

#include <array>
#include <memory>
#include <string>

namespace ringlet {

/// Any thread may use it.
class SharedKey {
 public:
  static constexpr std::size_t kFewestBytes = 24;  // 128 bits in base64.
  static constexpr std::size_t kMostBytes = 4096;

  /// Throws if the file holds no valid key. Errors never show the file's contents.
  explicit SharedKey(const std::string& path);
  SharedKey(const SharedKey&) = delete;
  SharedKey& operator=(const SharedKey&) = delete;
  ~SharedKey();

  /// Null is no key.
  static bool same(const SharedKey* a, const SharedKey* b) {
    return a != nullptr && b != nullptr ? a->secret_ == b->secret_ : a == b;
  }
  SSL_CTX* context() const { return context_.get(); }

 private:
  static unsigned give(SSL* session, unsigned char* secret, unsigned room);

  std::array<unsigned char, 32> secret_{};  // The SHA-256 of the key.
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_;
};

}  // namespace ringlet
