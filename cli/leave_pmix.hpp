#pragma once

namespace ringlet {

/// Finalises PMIx so that the program which this process then execs can initialise it again.
void leave_pmix();

}  // namespace ringlet
