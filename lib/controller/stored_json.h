// State that outlives its processes, as JSON with a format version and a CRC.

#ifndef MRC_CONTROLLER_STORED_JSON_H_
#define MRC_CONTROLLER_STORED_JSON_H_

#include <cerrno>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/status/statusor.h"
#include "base/error.h"
#include "wire/crc32.h"

namespace mrc::control {

// Version 1 held the bytes of structs, as archive.h packs them.
inline constexpr int kStoredVersion = 2;

inline uint32_t CrcOf(absl::string_view bytes) {
  return wire::Crc32(0, reinterpret_cast<const uint8_t*>(bytes.data()),
                     bytes.size());
}

inline std::string ToStored(const nlohmann::json& state) {
  const std::string text = state.dump();
  return absl::StrCat(R"({"version":)", kStoredVersion, R"(,"crc":)",
                      CrcOf(text), R"(,"state":)", text, "}\n");
}

// An error completes a sentence about the file, and ends with `remedy` if that
// is damaged.
template <typename State>
absl::StatusOr<State> FromStored(const std::string& text, const char* remedy) {
  try {
    const auto all = nlohmann::json::parse(text);
    if (const int version = all.at("version"); version != kStoredVersion) {
      return Error(EPROTO, " has format version ", version,
                   ", and this libmrc reads up to ", kStoredVersion,
                   "; use one libmrc for all, or delete the file");
    }
    if (all.at("crc") == CrcOf(all.at("state").dump()))
      return all.at("state").get<State>();
  } catch (const nlohmann::json::exception&) {
    // It is damaged too.
  }
  return Error(EPROTO, " is damaged; ", remedy);
}

}  // namespace mrc::control

#endif  // MRC_CONTROLLER_STORED_JSON_H_
