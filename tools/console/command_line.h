// Every tool's command line, split by getopt_long.

#ifndef MRC_CONSOLE_COMMAND_LINE_H_
#define MRC_CONSOLE_COMMAND_LINE_H_

#include <cerrno>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/error.h"
#include "base/time.h"

namespace mrc {

// An error that gives the exit status 2.
absl::Status AsWrongCall(absl::Status status);
bool IsWrongCall(const absl::Status& status);
template <typename... Parts>
absl::Status WrongCall(const Parts&... parts) {
  return AsWrongCall(Error(EINVAL, parts...));
}

// It has getopt's habits: `-s64K`, `-s 64K`, `--size=64K`, `--size 64K` and
// `--siz 64K` are the same, letters may be joined, and `--` ends the flags.
//
// Each read uses up its flag, and gives nothing if that is absent or its value
// is wrong. Flags are asked for by their long names.
class CommandLine {
 public:
  struct Given {
    std::string name;
    std::string spelling;  // Its letter if it has one, as in `-s`.
    std::string value;
    bool read = false;
  };
  // Given the operands so far, whether the remaining words are another
  // program's.
  using Ends = bool (*)(const std::vector<std::string>& operands);

  // `flags` lists all that the tool has, as in
  // "d,device= json": a letter if there is one, the name, and = for a value.
  CommandLine(std::span<char*> words, absl::string_view flags,
              Ends ends = nullptr);

  // In the order of the words.
  const std::vector<Given>& given() const { return given_; }
  const absl::Status& status() const { return status_; }
  // How many words it has taken: all, unless `ends` said otherwise.
  size_t taken() const { return taken_; }

  bool Flag(const char* name);
  // Of a flag that may be repeated.
  std::vector<std::string> Texts(const char* name,
                                 const std::string& expected = "");
  std::optional<std::string> Text(const char* name,
                                  const std::string& expected = "");
  std::optional<int64_t> Number(const char* name, int64_t min, int64_t max);
  // Such as 200ms; a bare number is of seconds.
  std::optional<Duration> Time(const char* name, Duration min, Duration max);
  // The first of the words that are not flags, or all that are left of them.
  std::optional<std::string> Next();
  std::vector<std::string> Rest() { return std::exchange(operands_, {}); }

  // The first error, or a word that nothing has read.
  absl::Status Finish() const;

 protected:
  void Refuse(const char* name, const std::string& value,
              const std::string& expected);

 private:
  std::vector<Given> given_;
  std::vector<std::string> operands_;
  size_t taken_ = 0;
  absl::Status status_;
};

}  // namespace mrc

#endif  // MRC_CONSOLE_COMMAND_LINE_H_
