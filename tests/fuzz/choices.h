// Reads an input as a series of choices.

#ifndef MRC_TESTS_FUZZ_CHOICES_H_
#define MRC_TESTS_FUZZ_CHOICES_H_

#include <cstdint>
#include <initializer_list>

#include "absl/strings/string_view.h"
#include "fuzz/target.h"

namespace mrc::fuzz {

// Past the end of the input every byte is 0.
class Choices {
 public:
  explicit Choices(Input input) : rest_(input) {}

  bool empty() const { return rest_.empty(); }
  Input rest() const { return rest_; }
  absl::string_view rest_as_text() const {
    return {reinterpret_cast<const char*>(rest_.data()), rest_.size()};
  }

  uint8_t Byte() {
    if (rest_.empty()) return 0;
    const uint8_t byte = rest_.front();
    rest_ = rest_.subspan(1);
    return byte;
  }
  template <typename Integer>
  Integer Any() {
    uint64_t value = 0;
    for (size_t i = 0; i < sizeof(Integer); ++i) value = value << 8 | Byte();
    return static_cast<Integer>(value);
  }
  // Requires a bound of 1 to 256.
  int Below(int bound) { return Byte() % bound; }
  bool Flag() { return Below(2) != 0; }
  // True for one value in `odds`, which is never 0.
  bool OneIn(int odds) { return Below(odds) == odds - 1; }
  template <typename T>
  T Among(std::initializer_list<T> values) {
    return values.begin()[Byte() % values.size()];
  }

 private:
  Input rest_;
};

}  // namespace mrc::fuzz

#endif  // MRC_TESTS_FUZZ_CHOICES_H_
