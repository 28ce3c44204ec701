// The words of a command line, for a tool that asks for its flags by name.

#ifndef MRC_CONSOLE_COMMAND_LINE_H_
#define MRC_CONSOLE_COMMAND_LINE_H_

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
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

// Each read uses up its words, and gives nothing if the flag is absent or its
// value is wrong. A value follows its flag as the next word, or after `=`.
class CommandLine {
 public:
  explicit CommandLine(const std::vector<std::string>& words)
      : words_(words.begin(), words.end()) {}

  bool Flag(const char* name);
  bool WantsHelp() { return Flag("--help") || Flag("-h"); }
  // Of a flag that may be repeated. An error tells what is `expected`.
  std::vector<std::string> Texts(const char* name,
                                 const std::string& expected = "");
  std::optional<std::string> Text(const char* name,
                                  const std::string& expected = "");
  std::optional<int64_t> Number(const char* name, int64_t min, int64_t max);
  // Such as 200ms; a bare number is of seconds.
  std::optional<Duration> Time(const char* name, Duration min, Duration max);
  // The words that are not flags. Read the flags first.
  std::vector<std::string> Rest();

  // The first error, or a word that nothing has read.
  absl::Status Finish() const;

 protected:
  void Refuse(const char* name, const std::string& value,
              const std::string& expected);

 private:
  // A word that is used up leaves a gap, so that its neighbours stay apart.
  std::vector<std::optional<std::string>> words_;
  absl::Status status_;
};

}  // namespace mrc

#endif  // MRC_CONSOLE_COMMAND_LINE_H_
