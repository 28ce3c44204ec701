// A subcommand's command line, with the flags that all of them have.

#ifndef MRC_CTL_ARGUMENTS_H_
#define MRC_CTL_ARGUMENTS_H_

#include <optional>
#include <string>
#include <vector>

#include "console/command_line.h"

namespace mrc::ctl {

class Arguments : public CommandLine {
 public:
  explicit Arguments(std::span<char*> words);

  bool json() const { return json_; }
  const std::optional<std::string>& device() const { return device_; }
  const std::vector<int>& hosts() const { return hosts_; }

  // Set once the outcome is on standard output, so that it is not told twice.
  bool reported = false;

 private:
  bool json_;
  std::optional<std::string> device_;
  std::vector<int> hosts_;
};

}  // namespace mrc::ctl

#endif  // MRC_CTL_ARGUMENTS_H_
