// Our own library under the whole suite.

#include <gmock/gmock.h>

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "conform/suite_fixture.h"
#include "link/network_namespace.h"

namespace mrc::conform {
namespace {

using Names = std::set<std::string>;
using test::NetworkNamespace;

// libmrc sends no TSETH, and no SRH unless it is configured to.
constexpr char kTseth[] = "7.5.5.8-c";
constexpr char kSrh[] = "9.3.5-a";

class Library : public SuiteTest {
 protected:
  void ExpectOnlyPasses(const std::vector<std::string>& tests,
                        const Names& unsupported) {
    for (const Result& result : RunSuite(tests)) {
      if (unsupported.contains(result.name)) {
        EXPECT_EQ(result.outcome.verdict, Verdict::kUnsupported) << result.name;
      } else {
        EXPECT_FALSE(result.outcome.verdict != Verdict::kPass &&
                     result.outcome.verdict != Verdict::kObserved)
            << ToText(result);
      }
    }
  }

  void UseLocal(const std::string& variables) {
    options_.agent = variables + " exec " + ShellWord(MRC_AGENT);
    options_.profile =
        WriteFile("profile.toml", "evs = 256\nno_back_pressure = '01'");
  }
};

TEST_F(Library, PassesOnTheLocalLinkIfStrict) {
  UseLocal("MRC_STRICT=1");
  ExpectOnlyPasses({}, {kTseth, kSrh});
  UseLocal("MRC_STRICT=1 MRC_CONFIG=" +
           WriteFile("device.toml", "[[device]]\nsrh = true"));
  ExpectOnlyPasses({kSrh}, {});
}

// Any one reply may be so quick that its time rounds to 0.
TEST_F(Library, MeasuresServiceTimeIfStrict) {
  UseLocal("MRC_STRICT=1");
  for (const char* test : {"7.3-d", "7.5.5.8-e", "7.5.5.8-g"}) {
    bool passed = false;
    for (int attempt = 0; attempt < 20 && !passed; ++attempt) {
      passed = RunSuite({test}).at(0).outcome.verdict == Verdict::kPass;
    }
    EXPECT_TRUE(passed) << test;
  }
}

TEST_F(Library, FailsOnlyItsListedDeparturesByDefault) {
  std::ifstream page(MRC_SPEC "/README.md");
  const std::string departures{std::istreambuf_iterator<char>(page), {}};
  UseLocal("");
  int failed = 0;
  for (const Result& result : RunSuite()) {
    if (!result.outcome.wants_evidence()) continue;
    ++failed;
    EXPECT_TRUE(absl::StrContains(departures, "`" + result.name + "`"))
        << ToText(result);
  }
  EXPECT_GT(failed, 0);
}

TEST_F(Library, IsObservedToFollowItsSettingsForOpenPoints) {
  UseLocal("MRC_CONFIG=" + WriteFile("device.toml", R"([[device]]
      spec.entropy_port_high = true
      spec.responder_in_spdcid = true
      spec.reliability_pkey = 0x8123
      spec.nack_outside_window = true)"));
  setenv("MRC_CONFIG", (folder_ + "/device.toml").c_str(), 1);
  std::vector<std::string> notes;
  for (const Result& result : RunSuite({"6.3.1-f/reply", "7.5.2.1-a/halves",
                                        "7.5.5-a/p-key", "7.5.5-a/spdcid"})) {
    EXPECT_EQ(result.outcome.verdict, Verdict::kObserved) << ToText(result);
    notes.insert(notes.end(), result.notes.begin(), result.notes.end());
  }
  EXPECT_THAT(notes, testing::ElementsAre("it sends NACK 0x0B",
                                          "the UDP port is the high half",
                                          "a SACK's P_Key is 0x8123",
                                          "spdcid is the responder's QP"));
}

TEST_F(Library, AgreesWithTheTesterOnTheOtherOrderOfTheBitmap) {
  const std::string config =
      WriteFile("device.toml", "[[device]]\nspec.bitmap_msb_first = true");
  setenv("MRC_CONFIG", config.c_str(), 1);
  UseLocal("MRC_STRICT=1");
  for (const Result& result : RunSuite({"7.5-a", "7.4.5-b"})) {
    EXPECT_EQ(result.outcome.verdict, Verdict::kPass) << ToText(result);
  }
}

TEST_F(Library, TakesOtherCodePointsAndAnotherPort) {
  const std::string config = WriteFile("device.toml", R"([[device]]
      udp_port = 5000
      dscp.trimmed = 61
      dscp.trimmed_last_hop = 62)");
  setenv("MRC_CONFIG", config.c_str(), 1);
  UseLocal("");
  std::vector<std::string> notes;
  for (const Result& result : RunSuite({"7.5.3-i", "7.5.3-j", "7.5.5.2-a"})) {
    EXPECT_EQ(result.outcome.verdict, Verdict::kPass) << ToText(result);
    notes.insert(notes.end(), result.notes.begin(), result.notes.end());
  }
  EXPECT_THAT(notes, testing::ElementsAre("DSCP 61 means trimmed",
                                          "DSCP 62 draws reason 2"));
}

struct Wiring {
  const char* name;
  const char* keys;     // Of both devices.
  const char* network;  // An address, but for its host number.
  int mtu;
};

void PrintTo(const Wiring& wiring, std::ostream* out) { *out << wiring.name; }

class OnOneCable : public Library, public testing::WithParamInterface<Wiring> {
 protected:
  void SetUp() override { MRC_SKIP_WITHOUT_NAMESPACES(); }

  std::string Configure(const NetworkNamespace& host, int number) {
    const bool ipv6 = absl::StrContains(GetParam().network, ':');
    const std::string address = absl::StrCat(GetParam().network, number);
    host.Ip("address add " + address + (ipv6 ? "/64" : "/24") + " dev p0");
    return WriteFile(
        absl::StrCat(number, ".toml"),
        absl::StrCat("[[device]]\nlink = 'packet'\naddress = '", address,
                     "'\npacket.interfaces = ['p0']\n", GetParam().keys));
  }
};

TEST_P(OnOneCable, PassesOnThePacketLinkIfStrict) {
  const NetworkNamespace tester;
  const NetworkNamespace device;
  tester.Join(device, 1, 9000);
  setenv("MRC_CONFIG", Configure(tester, 1).c_str(), 1);
  options_.agent = absl::StrCat(
      "MRC_STRICT=1 MRC_CONFIG=", Configure(device, 2),
      " exec nsenter --net=", device.path(), " ", ShellWord(MRC_AGENT));
  options_.profile = WriteFile(
      "profile.toml", absl::StrCat("evs = 32\nno_back_pressure = '01'\nmtu = ",
                                   GetParam().mtu));
  Names unsupported = {kTseth};
  if (!absl::StrContains(GetParam().keys, "srh")) unsupported.insert(kSrh);
  const NetworkNamespace::Visit visit(tester);
  ExpectOnlyPasses({}, unsupported);
}

INSTANTIATE_TEST_SUITE_P(
    Wirings, OnOneCable,
    testing::Values(Wiring{"Ipv4", "entropy = 'udp'", "10.0.0.", 1024},
                    Wiring{"Srh", "srh = true", "fd00::", 256}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace mrc::conform
