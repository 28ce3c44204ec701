// A profile's EVs: where they come from, and what they put on the wire.

#ifndef MRC_POLICY_EV_VALUES_H_
#define MRC_POLICY_EV_VALUES_H_

#include <span>
#include <vector>

#include "path/ev_set.h"
#include "policy/policy.h"
#include "transport/settings.h"

namespace mrc::control {

// The first `count` of the device's own paths, in the order of PeerReport. A
// value is the path's UDP port, twice.
std::vector<EvValue> AutoEvs(const TransportSettings& settings, size_t count);

// Different ones for as long as the fields allow, on each port in turn. An SRv6
// EV under the device's locator goes on the port that its first uSID names.
std::vector<EvValue> GenerateEvs(std::span<const EvField> fields,
                                 const FormatProfile& format,
                                 const TransportSettings& settings,
                                 size_t count);

// Where each EV is in a PeerReport: its slot is its rank among those of its
// port. SIZE_MAX for one that is on no port.
std::vector<size_t> PathIndexes(const EvProfile& profile, int planes);

// Deals the value's bits to the fields, and widens those to the format's. With
// no fields, the value is already expanded.
EvValue Expand(const EvValue& value, std::span<const EvField> fields,
               std::span<const uint8_t> widths);

// The first T1 that a container of the plan's uSIDs names, or Route::kNoT1.
int T1In(const IpAddress& usids, const fabric::AddressPlan& plan);

// Under SRv6, the UDP port and flow label are those of `path`.
wire::Ev ToWire(const EvValue& expanded, fabric::EntropyMode mode, PathId path,
                const TransportSettings& settings);

}  // namespace mrc::control

#endif  // MRC_POLICY_EV_VALUES_H_
