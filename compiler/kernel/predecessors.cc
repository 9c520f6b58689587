#include "compiler/kernel/predecessors.h"

#include <algorithm>
#include <bit>

namespace lmc {
namespace {

constexpr size_t kWordBits = 64;
constexpr uint64_t kFull = ~uint64_t{0};

}  // namespace

void Predecessors::add(size_t command, const Predecessors& its_own) {
  if (contains(command)) return;
  nearest_.push_back(command);

  size_t full_words = std::max(full_words_, its_own.full_words_);
  std::vector<uint64_t> words;
  for (size_t i = full_words; i <= nearest_.front() / kWordBits; ++i) {
    uint64_t bits = word(i) | its_own.word(i);
    if (i == command / kWordBits) bits |= uint64_t{1} << command % kWordBits;
    if (bits == kFull && words.empty()) {
      ++full_words;
    } else {
      words.push_back(bits);
    }
  }
  full_words_ = full_words;
  words_ = std::move(words);
}

bool Predecessors::contains(size_t command) const {
  return (word(command / kWordBits) >> command % kWordBits & 1) != 0;
}

size_t Predecessors::settled() const {
  return full_words_ * kWordBits + std::countr_one(word(full_words_));
}

uint64_t Predecessors::word(size_t index) const {
  if (index < full_words_) return kFull;
  return index - full_words_ < words_.size() ? words_[index - full_words_] : 0;
}

}  // namespace lmc
