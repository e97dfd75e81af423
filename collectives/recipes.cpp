#include "collectives/recipes.hpp"

namespace ringlet {

Recipes::Recipes(const Members& members, const Settings& /*settings*/, const Overrides& overrides,
                 BufferPool& /*buffers*/)
    : members_(members), selector_(members.topology, members.rank, members.tile, overrides) {}

void Recipes::prepare(const Call& call, Job& job) {
  try {
    const Signature signature = signature_of(call, members_.size);
    if (is_tagged(call.collective)) {
      job.recipe.signature = signature;
      job.tag = call.tag;
    } else {
      job.recipe = selector_.recipe(signature, call);
    }
    bind(call, members_.rank, members_.size,
         job.recipe.plan != nullptr ? job.recipe.plan->blocks : 1, job.binding);
  } catch (const Error& error) {
    fail(error.code(), "{} on \"{}\", rank {}: {}", name_of(call.collective), members_.name,
         members_.rank, error.what());
  }
}

const Algorithm& Recipes::algorithm_for(const Call& call) {
  const Signature signature = signature_of(call, members_.size);
  if (is_tagged(call.collective)) {
    fail(ErrorCode::invalid_argument, "{} has no algorithms", name_of(call.collective));
  }
  return *selector_.recipe(signature, call).algorithm;
}

}  // namespace ringlet
