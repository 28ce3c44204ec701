#include "ctl/profile_file.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/error.h"
#include "base/hex.h"
#include "config/config_table.h"
#include "config/quote.h"
#include "controller/policy_rules.h"
#include "fabric/quantity.h"

namespace mrc::ctl {
namespace {

constexpr int kProfileFileVersion = 1;

template <typename Number>
void ReadWhole(ConfigTable& table, const char* key, Number& field) {
  const std::optional<std::string> text = table.TextOrNumber(key);
  if (!text) return;
  uint64_t value = 0;
  const bool read = absl::StartsWithIgnoreCase(*text, "0x")
                        ? absl::SimpleHexAtoi(*text, &value)
                        : absl::SimpleAtoi(*text, &value);
  if (!read || value > std::numeric_limits<Number>::max()) {
    table.Refuse(key, absl::StrCat("expected a whole number from 0 to ",
                                   uint64_t{std::numeric_limits<Number>::max()},
                                   sizeof(Number) == 8
                                       ? ", in quotes if it has over 15 digits"
                                       : ""));
  }
  field = static_cast<Number>(value);
}

// PORT/VALUE. The value is hexadecimal bytes, or one or two IPv6 addresses.
std::optional<control::EvValue> ParseEv(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, '/');
  int port = 0;
  if (parts.size() < 2 || !absl::SimpleAtoi(parts[0], &port) || port < 1 ||
      port > kMaxPlanes)
    return std::nullopt;
  std::string bytes;
  for (size_t i = 1; i < parts.size(); ++i) {
    const absl::string_view digits =
        absl::StripPrefix(absl::StripAsciiWhitespace(parts[i]), "0x");
    const std::optional<IpAddress> address =
        IpAddress::Parse(std::string(digits));
    if (address && !address->is_v4()) {
      bytes.append(address->bytes.begin(), address->bytes.end());
    } else if (!digits.empty() && digits.size() % 2 == 0 &&
               std::ranges::all_of(digits, absl::ascii_isxdigit)) {
      bytes += BytesOfHex(digits);
    } else {
      return std::nullopt;
    }
  }
  control::EvValue value{.port = static_cast<uint8_t>(port)};
  if (bytes.size() > value.bytes.size()) return std::nullopt;
  std::ranges::copy(bytes, value.bytes.begin());
  return value;
}

std::vector<control::EvValue> ReadEvs(ConfigTable& table, const char* key) {
  std::vector<control::EvValue> values;
  for (const std::string& text : table.TextList(key)) {
    const std::optional<control::EvValue> value = ParseEv(text);
    if (!value)
      table.Refuse(
          key,
          Quote(text) +
              R"( is not an EV such as "1/e298f115" or "1/fcbb:bb00:4000:8007:4001:c000::")");
    values.push_back(value.value_or(control::EvValue{}));
  }
  return values;
}

// Calls read(table, id) for each [[key]].
template <typename Read>
void ForEachProfile(ConfigTable& file, const char* key, const Read& read) {
  std::set<uint64_t> ids;
  for (ConfigTable& table : file.Tables(key)) {
    uint64_t id = 0;
    ReadWhole(table, "id", id);
    if (!table.Has("id")) table.Refuse("id", "is required");
    if (!ids.insert(id).second) table.Refuse("id", "is used twice");
    const absl::Status status = read(table, id);
    table.RefuseUnknownKeys();
    if (!status.ok()) table.Refuse("id", status.message());
  }
}

control::FormatProfile ReadFormat(ConfigTable& table,
                                  const DeviceConfig& device) {
  control::FormatProfile format{
      control::ProfileState::kOnline, device.transport.entropy, {}};
  Set(format.mode, table.Choice("mode", {"srv6", "structured", "udp"}));
  for (const int width : table.IntegerList("widths", 1, UINT8_MAX))
    format.widths.push_back(width);
  return format;
}

control::EvField ReadField(ConfigTable table) {
  control::EvField field;
  ReadWhole(table, "width", field.width);
  ReadWhole(table, "init", field.init);
  ReadWhole(table, "mask", field.mask);
  ReadWhole(table, "min", field.min);
  field.max =
      static_cast<uint32_t>((uint64_t{1} << std::popcount(field.mask)) - 1);
  ReadWhole(table, "max", field.max);
  table.RefuseUnknownKeys();
  return field;
}

absl::Status ReadEvProfile(ConfigTable& table, const control::Policy& policy,
                           const DeviceConfig& device,
                           control::EvProfile& profile) {
  profile = {};
  profile.state = control::ProfileState::kOnline;
  Set(profile.mode, table.Choice("mode", {kEvModeNames[0], kEvModeNames[1],
                                          kEvModeNames[2]}));
  ReadWhole(table, "format", profile.format);
  ReadWhole(table, "min_active", profile.min_active);
  for (const std::string& state : table.TextList("events")) {
    const bool good = absl::EqualsIgnoreCase(state, "good");
    if (!good && !absl::EqualsIgnoreCase(state, "assumed_bad"))
      table.Refuse("events", "may list good and assumed_bad");
    (good ? profile.reports_good : profile.reports_bad) = true;
  }
  for (const ConfigTable& field : table.Tables("fields"))
    profile.fields.push_back(ReadField(field));
  for (const control::EvValue& value : ReadEvs(table, "evs"))
    profile.evs.push_back({value});
  const bool listed = profile.mode == control::EvMode::kExplicit;
  if (listed == profile.evs.empty())
    table.Refuse("evs", R"(goes with mode = "explicit", which needs it)");
  uint32_t count = profile.evs.size();
  ReadWhole(table, "count", count);
  if (listed && count != profile.evs.size())
    table.Refuse("count", "differs from the length of evs");
  if (profile.mode != control::EvMode::kAuto &&
      !policy.formats.contains(profile.format)) {
    table.Refuse("format", absl::StrCat("there is no format profile ",
                                        profile.format, "; add a [[format]]"));
  }

  absl::Status status = control::Populate(profile, count, policy, device);
  for (const control::EvValue& value : ReadEvs(table, "denied")) {
    const auto is_it = [&](const control::EvEntry& entry) {
      return entry.value == value;
    };
    if (status.ok() && std::ranges::none_of(profile.evs, is_it))
      table.Refuse("denied", TextOf(value) + " is not an EV of the profile");
    for (control::EvEntry& entry : profile.evs) entry.denied |= is_it(entry);
  }
  return status.ok() ? control::Check(profile, policy, device) : status;
}

control::CcProfile ReadCc(ConfigTable& table) {
  CongestionTuning tuning;
  tuning.off = table.Choice("algorithm", {control::kNsccName, "none"}) == 1;
  Set(tuning.disable_qa, table.Boolean("disable_qa"));
  ReadWhole(table, "qa_gate", tuning.qa_gate);
  ReadWhole(table, "adjust_bytes_threshold", tuning.adjust_bytes_threshold);
  ReadWhole(table, "max_cwnd", tuning.max_cwnd);
  for (const auto& [key, field] : kCcTimes) {
    const std::optional<std::string> text = table.TextOrNumber(key);
    const std::optional<Duration> time =
        text ? fabric::ParseTime(*text) : Duration();
    if (!time || *time > 4s)
      table.Refuse(key, R"(expected a time of at most 4s, such as "20us")");
    tuning.*field = time.value_or(0ns).count();
  }
  for (const auto& [key, field] : kCcGains) {
    const std::optional<std::string> text = table.TextOrNumber(key);
    if (text && !absl::SimpleAtof(*text, &(tuning.*field)))
      table.Refuse(key, "expected a number");
  }
  return {control::ProfileState::kOnline, tuning};
}

}  // namespace

std::string TextOf(const control::EvValue& value) {
  size_t size = value.bytes.size();
  while (size > 4 && value.bytes[size - 1] == 0 && value.bytes[size - 2] == 0)
    size -= 2;
  return absl::StrCat(
      value.port, "/",
      absl::BytesToHexString(
          {reinterpret_cast<const char*>(value.bytes.data()), size}));
}

absl::Status ApplyProfileFile(const std::string& path,
                              const DeviceConfig& device,
                              control::Policy& policy) {
  absl::StatusOr<ConfigTable> file = ConfigTable::Load(path, "`profile apply`");
  if (!file.ok()) return file.status();
  if (file->Integer("version", 1, INT32_MAX) > kProfileFileVersion) {
    file->Refuse("version", "is newer than this mrc_ctl reads; upgrade libmrc");
  }
  ForEachProfile(*file, "format", [&](ConfigTable& table, uint64_t id) {
    return control::Check(policy.formats[id] = ReadFormat(table, device),
                          device);
  });
  ForEachProfile(*file, "ev", [&](ConfigTable& table, uint64_t id) {
    return ReadEvProfile(table, policy, device, policy.ev_profiles[id]);
  });
  ForEachProfile(*file, "cc", [&](ConfigTable& table, uint64_t id) {
    return control::Check(policy.cc_profiles[id] = ReadCc(table));
  });
  file->RefuseUnknownKeys();
  if (!file->Has("format") && !file->Has("ev") && !file->Has("cc"))
    file->Refuse("ev", "the file has no [[format]], [[ev]] or [[cc]]");
  return file->status();
}

}  // namespace mrc::ctl
