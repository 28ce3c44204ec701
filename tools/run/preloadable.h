// Finds the programs into which the loader would silently not preload.

#ifndef MRC_RUN_PRELOADABLE_H_
#define MRC_RUN_PRELOADABLE_H_

#include <optional>
#include <string>

namespace mrc {

// The cause and the remedy, for the file that execvp would run for `program`.
std::optional<std::string> WhyNotPreloadable(const std::string& program);

}  // namespace mrc

#endif  // MRC_RUN_PRELOADABLE_H_
