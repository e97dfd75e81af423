#pragma once

namespace ringlet {

/// Finalises PMIx such that the program which this process becomes can start it again.
void leave_pmix();

}  // namespace ringlet
