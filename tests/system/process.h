// Runs a program as a user would, and collects what it prints.

#ifndef MRC_TESTS_SYSTEM_PROCESS_H_
#define MRC_TESTS_SYSTEM_PROCESS_H_

#include <sys/types.h>

#include <functional>
#include <string>

#include "os/descriptor.h"

namespace mrc::test {

struct Outcome {
  int status;  // The exit status, or minus the signal.
  std::string out;
  std::string err;
};

class Process {
 public:
  // `command` is split at spaces. Leading NAME=VALUE words set variables.
  Process(const std::string& command, const std::string& folder);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  // Kills the process if it still runs.
  ~Process();

  pid_t pid() const { return pid_; }
  // Fail the test if `text` never comes. Return all that has been printed.
  std::string AwaitOut(const std::string& text) const;
  std::string AwaitErr(const std::string& text) const;
  // Kills the process, and fails the test, if it does not end.
  Outcome Wait();

 private:
  const Descriptor out_;
  const Descriptor err_;
  pid_t pid_;
};

// Whether `condition` came true within a minute or two.
bool Eventually(const std::function<bool()>& condition);

std::string ReadFile(const std::string& path);

}  // namespace mrc::test

#endif  // MRC_TESTS_SYSTEM_PROCESS_H_
