// What people write: device files, scenarios, faults and variables, and the
// policy that a controller stores. An input's first byte says which it is.

#include <set>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/error.h"
#include "config/config_file.h"
#include "config/environment.h"
#include "fabric/fault_injector.h"
#include "fuzz/choices.h"
#include "fuzz/files.h"
#include "fuzz/sample_frames.h"
#include "fuzz/stored_policy.h"
#include "path/ev_set.h"
#include "sim/program/scenario.h"

namespace mrc::fuzz {
namespace {

enum Subject : uint8_t {
  kDevices,
  kScenario,
  kFaults,
  kVariable,
  kPolicy,
  kSubjects
};

constexpr const char* kVariables[] = {
    "MRC_HOST",   "MRC_SEED", "MRC_STRICT",       "MRC_STATS",  "MRC_LOG",
    "MRC_FAULTS", "MRC_PCAP", "MRC_CUDA_CONTEXT", "MRC_DEVICE", "MRC_ENGINES"};

void RequireFileAndLine(const absl::Status& error, const MemoryFile& file) {
  absl::string_view text = error.message();
  MRC_REQUIRE(absl::ConsumePrefix(&text, file.path() + ":"));
  MRC_REQUIRE(ErrnoOf(error) == EFBIG ||
              absl::StartsWith(text, " the file is UTF-16") ||
              (text.size() > 10 && text[0] >= '1' && text[0] <= '9'));
}

// Sends a frame from the first host to the last, on the last path.
void RequireRoutable(const TransportSettings& settings) {
  const fabric::AddressPlan& plan = settings.plan;
  const int last = (1 << plan.host_bits) - 1;
  test::Envelope envelope =
      test::EnvelopeOf(false, settings.entropy != fabric::EntropyMode::kSrv6
                                  ? wire::Tunnel::kNone
                              : settings.srh ? wire::Tunnel::kSrv6WithSrh
                                             : wire::Tunnel::kSrv6);
  wire::Encapsulation::Options& ends = envelope.addresses;
  wire::Store32(&ends.source.bytes[12], 0);
  wire::Store32(&ends.destination.bytes[12], last);
  const PathId path{PlaneId(plan.planes - 1),
                    static_cast<uint16_t>(plan.t1_per_plane - 1)};
  envelope.ev =
      EvSet(plan, settings.entropy, ends.source, ends.destination).At(path);
  wire::TxFrame frame = BuildFrame(envelope, test::WriteOf({}));
  const auto route = fabric::Forward(plan, settings.entropy, 0, frame);
  MRC_REQUIRE(route && route->dest_host == last && route->plane == path.plane);
}

void CheckDevices(Input text) {
  const MemoryFile file(text);
  Environment environment;
  environment.config_path = file.path();
  const auto devices = LoadDevices(environment);
  if (!devices.ok()) return RequireFileAndLine(devices.status(), file);

  MRC_REQUIRE(!devices->empty());
  std::set<std::string> names;
  for (const DeviceConfig& device : *devices) {
    MRC_REQUIRE(names.insert(device.name).second);
    MRC_REQUIRE(!device.name.empty() && device.name.size() < 64 &&
                device.name.find_first_of("/, ") == std::string::npos);
    MRC_REQUIRE(device.engines >= 1 && device.engines <= kMaxEngines);
    const size_t planes = device.transport.plan.planes;
    const size_t ports = device.dpdk.ports.size() +
                         device.packet.interfaces.size() +
                         device.udp.interfaces.size();
    MRC_REQUIRE(planes >= 1 && planes <= kMaxPlanes);
    MRC_REQUIRE(ports == (device.link == LinkKind::kLocal ? 0 : planes));
    const size_t hops =
        device.dpdk.next_hops.size() + device.packet.next_hops.size();
    MRC_REQUIRE(hops == 0 || hops == planes);
    RequireRoutable(device.transport);
  }
}

void CheckScenario(Input text) {
  const MemoryFile file(text);
  const auto scenario = sim::LoadScenario(file.path());
  if (!scenario.ok()) return RequireFileAndLine(scenario.status(), file);

  MRC_REQUIRE(!scenario->cases.empty());
  for (const sim::Case& one : scenario->cases) {
    MRC_REQUIRE(sim::CheckFaults(one.faults, one.config).ok());
  }
  const sim::Case& last = scenario->cases.back();
  const std::vector<sim::Flow> flows = FlowsOf(last.traffic, last.config);
  MRC_REQUIRE(!flows.empty());
  for (const sim::Flow& flow : flows) {
    MRC_REQUIRE(flow.from != flow.to && std::min(flow.from, flow.to) >= 0 &&
                std::max(flow.from, flow.to) < last.config.hosts);
    MRC_REQUIRE(flow.Depth() != 0 && flow.SizeOf(flow.Messages() - 1) != 0);
  }
}

bool IsSame(const fabric::Fault& a, const fabric::Fault& b) {
  const auto fields = [](const fabric::Fault& one) {
    return std::tie(one.target.plane, one.target.t0, one.target.t1,
                    one.target.host, one.kind, one.probability, one.period,
                    one.rate, one.mtu, one.start, one.end);
  };
  return fields(a) == fields(b);
}

// Sends a frame through the faults at each of their first changes.
void Suffer(const std::vector<fabric::Fault>& faults) {
  static const Bytes kPayload(64);
  static const wire::TxFrame kFrame = BuildFrame(
      test::EnvelopeOf(false, wire::Tunnel::kSrv6), test::WriteOf(kPayload));
  const fabric::AddressPlan plan;
  Instant now(1s);
  fabric::FaultInjector injector(faults, {}, now, 1);
  for (int i = 0; i < 8 && now != kNever; ++i) {
    wire::TxFrame frame = kFrame;
    const auto verdict =
        injector.Apply(plan.RouteBetween(0, 1, PlaneId(i), i), frame, now);
    MRC_REQUIRE(verdict.delay >= 0ns && now + verdict.delay >= now);
    MRC_REQUIRE(verdict.flip_bit.value_or(0) < frame.size() * 8);
    MRC_REQUIRE(injector.Carrier(plan, 0, now).size() <= plan.planes);
    MRC_REQUIRE(injector.NextChange(now) > now);
    now = injector.NextChange(now);
  }
}

void CheckFaultText(absl::string_view text) {
  const auto faults = fabric::ParseFaults(text);
  if (!faults.ok()) {
    const absl::string_view error = faults.status().message();
    MRC_REQUIRE(ErrnoOf(faults.status()) == E2BIG ||
                (absl::StartsWith(error, "fault \"") &&
                 absl::StrContains(error, "\": expected ")));
    return;
  }
  std::string respelt;
  for (const fabric::Fault& fault : *faults) {
    MRC_REQUIRE(fault.probability >= 0 && fault.probability <= 1);
    MRC_REQUIRE(fault.start >= 0ns && fault.start < fault.end);
    respelt += " " + absl::AsciiStrToUpper(fault.text) + " ,";
  }
  const auto again = fabric::ParseFaults(respelt);
  MRC_REQUIRE(again.ok() && std::ranges::equal(*faults, *again, IsSame));
  if (fabric::CheckFaults(*faults, {}).ok()) Suffer(*faults);
}

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread.
void CheckVariable(Choices choices) {
  for (const char* name : kVariables) unsetenv(name);
  const char* name = kVariables[choices.Below(std::size(kVariables))];
  // Unlike setenv, putenv keeps no copy.
  std::string entry = absl::StrCat(name, "=", choices.rest_as_text());
  putenv(entry.data());
  const absl::StatusOr<Environment> environment = ReadEnvironment();
  unsetenv(name);
  if (environment.ok()) {
    const int host = environment->host.value_or(0);
    MRC_REQUIRE(host >= 0 && host < 1 << kMaxHostBits);
  } else {
    MRC_REQUIRE(absl::StartsWith(environment.status().message(), name));
  }
}
// NOLINTEND(concurrency-mt-unsafe)

void FuzzSettings(Input input) {
  Choices choices(input);
  switch (choices.Below(kSubjects)) {
    case kDevices:
      return CheckDevices(choices.rest());
    case kScenario:
      return CheckScenario(choices.rest());
    case kFaults:
      return CheckFaultText(choices.rest_as_text());
    case kVariable:
      return CheckVariable(choices);
    default:
      return CheckStoredPolicy(choices);
  }
}

// The keys and the kinds of value that the examples lack.
constexpr char kEveryKey[] = R"(version = 1
[[device]]
name = 'a'
engines = "2"
planes = 4.0
ip_version = 0x4
entropy = """udp"""
udp_port = 4_791
trimming = false
fabric = {t1_per_plane = 4, hosts_per_t0 = 2, host_bits = 4, locator = "fc00::/32"}
dscp = {no_trim = 1, trimmable = 2, retransmit = 3, control = 4, trimmed = 5}
spec.entropy_port_high = true
spec.reliability_pkey = 0b1
[[device]]
link = "p\u0061cket"
srh = true
address = "10.0.0.1"
packet = {interfaces = ["a", "b"], next_hops = ["0200.5e00.0001", "fe80::1"]}
)";
constexpr char kEveryFault[] =
    "all:loss=1%,plane1:down@1s-2s,plane2/t0.1:blackhole,plane3/t1.3:flap=1ms,"
    "plane4/t0.0-t1.4:corrupt=100%,plane5/host1:trim=99.5%@0,all:dup=1e1%,"
    "all:ecn=50%,all:delay=200us,all:rate=1G,plane7:mtu=150";

std::vector<Bytes> SettingsSeeds() {
  std::vector<Bytes> seeds;
  const auto add = [&](Bytes start, const auto& text) {
    start.insert(start.end(), text.begin(), text.end());
    seeds.push_back(start);
  };
  using Text = absl::string_view;
  add({kDevices}, Text(kEveryKey));
  add({kDevices}, Text("a = [1979-05-27T07:32:00Z, inf, 1e3, {b = 0o7}]"));
  for (const Bytes& text : ReadSources("examples/*.toml")) {
    add({kDevices}, text);
  }
  // The other scenarios take long to expand.
  for (const Bytes& text : ReadSources("tools/sim/scenarios/[adilpr]*.toml")) {
    add({kScenario}, text);
  }
  add({kFaults}, Text(kEveryFault));
  uint8_t variable = 0;
  for (const Text value : {"3", "42", "true", "json", "warn", "all:down", "%p",
                           "own", "mrc0", "2"}) {
    add({kVariable, variable++}, value);
  }
  for (const Bytes& policy : StoredPolicySeeds()) add({kPolicy}, policy);
  return seeds;
}

}  // namespace

const Target kSettingsTarget = {"settings", FuzzSettings, SettingsSeeds, 4000};

}  // namespace mrc::fuzz
