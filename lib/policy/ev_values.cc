#include "policy/ev_values.h"

#include <algorithm>
#include <bit>

namespace mrc::control {
namespace {

using fabric::EntropyMode;

// Bits count from the most significant.
bool BitOf(const EvValue& value, size_t bit) {
  return (value.bytes[bit / 8] << bit % 8 & 0x80) != 0;
}

void Append(uint32_t number, int width, EvValue& value, size_t& end) {
  for (int bit = width - 1; bit >= 0; --bit, ++end) {
    if (bit < 32 && (number >> bit & 1) != 0)
      value.bytes[end / 8] |= 0x80 >> end % 8;
  }
}

uint16_t LabelOf(const TransportSettings& settings, EntropyMode mode,
                 PathId path) {
  return EvSet(settings.plan, mode, {}, {}).At(path).udp_port;
}

// Each digit is shifted by those before it, so that every field varies even
// among a few EVs.
EvValue Combination(std::span<const EvField> fields, uint64_t number) {
  EvValue value;
  size_t end = 0;
  uint64_t shift = 0;
  for (const EvField& field : fields) {
    if (field.mask == 0) continue;
    const uint64_t range = uint64_t{field.max} - field.min + 1;
    shift += number % range;
    number /= range;
    Append(field.min + static_cast<uint32_t>(shift % range),
           std::popcount(field.mask), value, end);
  }
  return value;
}

}  // namespace

std::vector<EvValue> AutoEvs(const TransportSettings& settings, size_t count) {
  const int planes = settings.plan.planes;
  std::vector<EvValue> values(std::min<size_t>(
      count, static_cast<size_t>(planes) * settings.plan.t1_per_plane));
  for (size_t i = 0; i < values.size(); ++i) {
    const PathId path{PlaneId(static_cast<int>(i) % planes),
                      static_cast<uint16_t>(i / planes)};
    wire::Store32(values[i].bytes.data(),
                  LabelOf(settings, settings.entropy, path) * 0x10001U);
    values[i].port = path.plane.index() + 1;
  }
  return values;
}

std::vector<EvValue> GenerateEvs(std::span<const EvField> fields,
                                 const FormatProfile& format,
                                 const TransportSettings& settings,
                                 size_t count) {
  std::vector<EvValue> values;
  const size_t planes = settings.plan.planes;
  for (size_t i = 0; i < count; ++i) {
    EvValue value = Combination(fields, i);
    const EvValue expanded = Expand(value, fields, format.widths);
    if (format.mode == EntropyMode::kSrv6 &&
        wire::Load32(expanded.bytes.data()) == settings.plan.locator) {
      const auto first = fabric::Usid::Unpack(
          wire::Load16(&expanded.bytes[fabric::AddressPlan::kLocatorSize]));
      value.port = first.plane.index() + 1;
    } else {
      value = Combination(fields, i / planes);
      value.port = i % planes + 1;
    }
    values.push_back(value);
  }
  return values;
}

std::vector<size_t> PathIndexes(const EvProfile& profile, int planes) {
  std::vector<size_t> indexes;
  indexes.reserve(profile.evs.size());
  std::array<size_t, kMaxPlanes> taken{};
  for (const EvEntry& entry : profile.evs) {
    const int plane = entry.value.port - 1;
    indexes.push_back(plane < 0 || plane >= planes
                          ? SIZE_MAX
                          : taken[plane]++ * planes + plane);
  }
  return indexes;
}

EvValue Expand(const EvValue& value, std::span<const EvField> fields,
               std::span<const uint8_t> widths) {
  if (fields.empty()) return value;
  EvValue expanded{.port = value.port};
  size_t next = 0;
  size_t end = 0;
  for (size_t i = 0; i < fields.size(); ++i) {
    uint32_t number = fields[i].init & ~fields[i].mask;
    for (uint32_t bit = 1U << 31; bit != 0; bit >>= 1) {
      if ((fields[i].mask & bit) != 0 && BitOf(value, next++)) number |= bit;
    }
    Append(number, widths[i], expanded, end);
  }
  return expanded;
}

int T1In(const IpAddress& usids, const fabric::AddressPlan& plan) {
  if (wire::Load32(usids.bytes.data()) != plan.locator)
    return fabric::Route::kNoT1;
  for (size_t at = fabric::AddressPlan::kLocatorSize; at < usids.bytes.size();
       at += 2) {
    const auto usid = fabric::Usid::Unpack(wire::Load16(&usids.bytes[at]));
    if (usid.role == fabric::Usid::Role::kT1) return usid.index;
  }
  return fabric::Route::kNoT1;
}

wire::Ev ToWire(const EvValue& expanded, EntropyMode mode, PathId path,
                const TransportSettings& settings) {
  const uint8_t* bytes = expanded.bytes.data();
  wire::Ev ev{.plane = path.plane};
  if (mode == EntropyMode::kSrv6) {
    ev.udp_port = ev.flow_label = LabelOf(settings, mode, path);
    ev.usids = IpAddress::FromV6(bytes);
    ev.more_usids = IpAddress::FromV6(bytes + 16);
  } else if (mode == EntropyMode::kUdp) {
    ev.udp_port = ev.flow_label = wire::Load16(bytes);
  } else {
    ev.udp_port = wire::Load16(bytes + (settings.entropy_port_high ? 0 : 2));
    ev.flow_label = wire::Load16(bytes + (settings.entropy_port_high ? 2 : 0));
  }
  return ev;
}

}  // namespace mrc::control
