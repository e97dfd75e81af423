#include "collectives/plan/proof/strided.hpp"

namespace ringlet {
namespace {

constexpr std::size_t kChunkWords = 8192;
constexpr int kLongestLag = 256;
constexpr int kMessageTag = 4;  // In the place of an area.

int word_of(Place place) { return place.block * 8 + place.area; }
Place place_of(int word) { return {static_cast<Place::Area>(word & 7), word >> 3}; }

void append_words(const Step& step, std::vector<int>& words) {
  words.insert(words.end(),
               {static_cast<int>(step.sources.size()), static_cast<int>(step.sends.size()),
                step.bundle, step.reach ? static_cast<int>(*step.reach) : -1, word_of(step.store),
                word_of(step.shape), word_of(step.lendable[0]), word_of(step.lendable[1])});
  for (const Source& source : step.sources)
    words.push_back(source.is_message() ? source.peer * 8 + kMessageTag : word_of(source.place));
  words.insert(words.end(), step.sends.begin(), step.sends.end());
}

int guess(const std::vector<int>& words, int index, int lag) {
  return index < 2 * lag ? 0 : 2 * words[index - lag] - words[index - 2 * lag];
}

int best_lag(const std::vector<int>& words) {
  constexpr int kProbes = 48;
  const int count = static_cast<int>(words.size());
  std::pair best(kProbes + 1, 1);
  for (int lag = 1; count > 4 * kLongestLag && lag <= kLongestLag && best.first > 0; ++lag) {
    int misses = 0;
    for (int index = count / 2; index < count / 2 + kProbes; ++index)
      misses += guess(words, index, lag) != words[index] ? 1 : 0;
    best = std::min(best, {misses, lag});
  }
  return best.second;
}

}  // namespace

StridedSteps::StridedSteps(std::span<const Step> steps) {
  std::vector<int> words;
  for (const Step& step : steps) {
    append_words(step, words);
    if (words.size() < kChunkWords && &step != &steps.back()) continue;
    chunks_.push_back(pack(words));
    words.clear();
  }
}

StridedSteps::Chunk StridedSteps::pack(const std::vector<int>& words) {
  Chunk chunk{static_cast<int>(words.size()), best_lag(words), {}};
  for (int index = 0; index < chunk.words; ++index) {
    if (words[index] != guess(words, index, chunk.lag))
      chunk.exceptions.emplace_back(index, words[index]);
  }
  chunk.exceptions.shrink_to_fit();
  return chunk;
}

void StridedSteps::unpack(const Chunk& chunk) {
  words_.resize(chunk.words);
  auto exception = chunk.exceptions.begin();
  for (int index = 0; index < chunk.words; ++index) {
    const bool breaks = exception != chunk.exceptions.end() && exception->first == index;
    words_[index] = breaks ? exception++->second : guess(words_, index, chunk.lag);
  }
}

bool StridedSteps::read(Step& step) {
  if (next_word_ == words_.size()) {
    if (next_chunk_ == chunks_.size()) {
      next_chunk_ = 0;
      return false;
    }
    if (chunks_.size() > 1 || words_.empty()) unpack(chunks_[next_chunk_]);
    ++next_chunk_;
    next_word_ = 0;
  }
  const auto next = [&] { return words_[next_word_++]; };
  step.sources.resize(next(), Place{});
  step.sends.resize(next());
  step.bundle = next();
  const int reach = next();
  step.reach = reach < 0 ? std::nullopt : std::optional(static_cast<Level>(reach));
  for (Place* place : {&step.store, &step.shape, &step.lendable[0], &step.lendable[1]})
    *place = place_of(next());
  for (Source& source : step.sources) {
    const int word = next();
    source = (word & 7) == kMessageTag ? Source(Rank{word >> 3}) : Source(place_of(word));
  }
  for (int& to : step.sends) to = next();
  return true;
}

}  // namespace ringlet
