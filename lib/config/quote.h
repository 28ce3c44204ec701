// Shows a user's input in an error message.

#ifndef MRC_CONFIG_QUOTE_H_
#define MRC_CONFIG_QUOTE_H_

#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace mrc {

// Short, and with every invisible or look-alike character spelt out.
inline std::string Quote(absl::string_view text) {
  constexpr size_t kMaxQuoted = 80;
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kMaxQuoted)),
                      text.size() > kMaxQuoted ? "...\"" : "\"");
}

}  // namespace mrc

#endif  // MRC_CONFIG_QUOTE_H_
