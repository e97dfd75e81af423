#include "base/error.hpp"
#include "cli/serve.hpp"

namespace ringlet {

void serve_metrics(const std::string& /*address*/, int /*port*/) {
  fail(ErrorCode::invalid_argument,
       "--serve needs cpp-httplib, which this build lacks; install libcpp-httplib-dev and build "
       "again");
}

}  // namespace ringlet
