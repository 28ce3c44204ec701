#include "config/protocol_tables.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "config/address_text.h"
#include "config/device_config.h"

namespace mrc {
namespace {

constexpr int kMaxIndexes = fabric::Usid::kMaxIndex + 1;
constexpr int kMaxPaths = 4096;
constexpr int kMaxDscp = 63;

}  // namespace

void ReadFabric(ConfigTable table, int max_t1_per_plane,
                fabric::AddressPlan& plan) {
  Set(plan.t1_per_plane, table.Integer("t1_per_plane", 1, max_t1_per_plane));
  Set(plan.hosts_per_t0, table.Integer("hosts_per_t0", 1, kMaxIndexes));
  Set(plan.host_bits, table.Integer("host_bits", 1, kMaxHostBits));
  if (const auto text = table.Text("locator")) {
    const std::optional<uint32_t> locator = ParseLocator(*text);
    if (!locator) {
      table.Refuse("locator",
                   "expected an IPv6 /32 prefix, such as \"fcbb:bb00::/32\"");
    }
    Set(plan.locator, locator);
  }
  table.RefuseUnknownKeys();

  if (plan.planes * plan.t1_per_plane > kMaxPaths) {
    table.Refuse(
        "t1_per_plane",
        absl::StrCat("more than ", kMaxPaths, " paths; with ", plan.planes,
                     " planes use at most ", kMaxPaths / plan.planes));
  }
  const int hosts = 1 << plan.host_bits;
  if (plan.T0Of(hosts - 1) >= kMaxIndexes) {
    table.Refuse("host_bits",
                 absl::StrCat("a uSID can name only ", kMaxIndexes,
                              " T0 switches; use fewer bits, or set "
                              "hosts_per_t0 to ",
                              hosts / kMaxIndexes, " or more"));
  }
}

void ReadDscp(ConfigTable table, wire::DscpMap& dscp) {
  using Class = std::pair<const char*, uint8_t*>;
  const Class whole[] = {{"no_trim", &dscp.no_trim},
                         {"trimmable", &dscp.trimmable},
                         {"retransmit", &dscp.retransmit},
                         {"control", &dscp.control}};
  const Class cut[] = {{"trimmed", &dscp.trimmed},
                       {"trimmed_last_hop", &dscp.trimmed_last_hop}};
  for (auto [key, value] : whole) Set(*value, table.Integer(key, 0, kMaxDscp));
  for (auto [key, value] : cut) Set(*value, table.Integer(key, 0, kMaxDscp));
  table.RefuseUnknownKeys();

  // The code point alone tells a receiver that a packet was trimmed.
  for (auto [cut_key, cut_value] : cut) {
    for (auto [whole_key, whole_value] : whole) {
      if (*cut_value != *whole_value) continue;
      table.Refuse(table.Has(cut_key) ? cut_key : whole_key,
                   absl::StrCat(cut_key, " and ", whole_key, " are both ",
                                *cut_value, "; give them different values"));
    }
  }
}

void ReadSpec(ConfigTable table, TransportSettings& settings) {
  Set(settings.entropy_port_high, table.Boolean("entropy_port_high"));
  Set(settings.responder_in_spdcid, table.Boolean("responder_in_spdcid"));
  Set(settings.reliability_pkey,
      table.Integer("reliability_pkey", 0, UINT16_MAX));
  Set(settings.nack_outside_window, table.Boolean("nack_outside_window"));
  Set(settings.first_port_bit, table.Integer("first_port_bit", 0, 1));
  Set(settings.first_msn, table.Integer("first_msn", 0, UINT16_MAX));
  Set(settings.first_rqmsn, table.Integer("first_rqmsn", 0, UINT16_MAX));
  Set(settings.bitmap_msb_first, table.Boolean("bitmap_msb_first"));
  table.RefuseUnknownKeys();
}

}  // namespace mrc
