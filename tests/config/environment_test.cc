#include "config/environment.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/log_limiter.h"

namespace mrc {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Variables : public testing::Test {
 protected:
  void SetUp() override { Clear(); }
  void TearDown() override { Clear(); }

  static void Set(const char* name, const std::string& value) {
    setenv(name, value.c_str(), 1);
  }
  static void Clear() {
    for (const char* name : kNames) unsetenv(name);
  }
  static std::string Printed(LogLevel level, const char* message) {
    testing::internal::CaptureStderr();
    EnvironmentLogger().Log(level, message);
    return testing::internal::GetCapturedStderr();
  }

  static constexpr const char* kNames[] = {
      "MRC_CONFIG",      "MRC_DEVICE", "MRC_HOST",         "MRC_FAULTS",
      "MRC_SEED",        "MRC_PCAP",   "MRC_LOG",          "MRC_STRICT",
      "MRC_RUNTIME_DIR", "MRC_STATS",  "MRC_CUDA_CONTEXT", "MRC_ENGINES"};
};

TEST_F(Variables, AnEmptyOneIsAsIfUnset) {
  const std::string default_dir = ReadEnvironment().value().runtime_dir;
  for (const char* name : kNames) Set(name, "");
  const Environment environment = ReadEnvironment().value();
  EXPECT_FALSE(environment.host);
  EXPECT_FALSE(environment.engines);
  EXPECT_FALSE(environment.seed);
  EXPECT_FALSE(environment.strict);
  EXPECT_TRUE(environment.faults.empty());
  EXPECT_FALSE(environment.logger.enabled(LogLevel::kError));
  EXPECT_EQ(environment.runtime_dir, default_dir);
}

TEST_F(Variables, EachIsReadWhateverItsCaseOrSpacing) {
  Set("MRC_CONFIG", "my devices.toml");
  Set("MRC_DEVICE", " mrc1\r");
  Set("MRC_ENGINES", "16 ");
  Set("MRC_HOST", " 3 ");
  Set("MRC_FAULTS", "plane3:blackhole@1s-3s, all:loss=1%");
  Set("MRC_SEED", "18446744073709551615");
  Set("MRC_PCAP", "/tmp/%p.pcap");
  Set("MRC_LOG", "Info");
  Set("MRC_STRICT", "TRUE");
  Set("MRC_RUNTIME_DIR", "run");
  const Environment environment = ReadEnvironment().value();
  EXPECT_EQ(environment.config_path, "my devices.toml");
  EXPECT_EQ(environment.device, "mrc1");
  EXPECT_EQ(environment.engines, 16);
  EXPECT_EQ(environment.host, 3);
  EXPECT_EQ(environment.faults.size(), 2);
  EXPECT_EQ(environment.seed, UINT64_MAX);
  EXPECT_EQ(environment.pcap_path, absl::StrCat("/tmp/", getpid(), ".pcap"));
  EXPECT_TRUE(environment.logger.enabled(LogLevel::kInfo));
  EXPECT_FALSE(environment.logger.enabled(LogLevel::kDebug));
  EXPECT_TRUE(environment.strict);
  EXPECT_EQ(environment.runtime_dir, std::filesystem::current_path() / "run");
}

TEST_F(Variables, ABadValueIsQuotedWithWhatWasExpected) {
  const std::pair<const char*, const char*> cases[] = {
      {"MRC_HOST", "-1"},           {"MRC_HOST", "host1"},
      {"MRC_HOST", "1048576"},      {"MRC_SEED", "18446744073709551616"},
      {"MRC_LOG", "loud"},          {"MRC_STRICT", "2"},
      {"MRC_FAULTS", "plane3"},     {"MRC_STATS", "xml"},
      {"MRC_CUDA_CONTEXT", "mine"}, {"MRC_ENGINES", "0"},
      {"MRC_ENGINES", "17"},        {"MRC_ENGINES", "many"}};
  for (const auto& [name, value] : cases) {
    Clear();
    Set(name, value);
    EXPECT_THAT(
        std::string(ReadEnvironment().status().message()),
        AllOf(HasSubstr(name), HasSubstr(value), HasSubstr("expected")));
  }
}

TEST_F(Variables, AHugeValueGivesAShortError) {
  Set("MRC_HOST", std::string(100000, '9'));
  EXPECT_THAT(ReadEnvironment().status().message().size(),
              AllOf(testing::Gt(0), testing::Lt(200)));
}

TEST_F(Variables, TheDefaultFolderDependsOnlyOnTheUser) {
  const std::string before = ReadEnvironment().value().runtime_dir;
  EXPECT_THAT(before, testing::EndsWith(absl::StrCat("/mrc-", geteuid())));
  Set("XDG_RUNTIME_DIR", "/run/user/other");
  EXPECT_EQ(ReadEnvironment().value().runtime_dir, before);
}

TEST_F(Variables, TheLogIsSilentUnlessAskedFor) {
  EXPECT_EQ(Printed(LogLevel::kError, "failed"), "");
}

TEST_F(Variables, TheLogPrintsSingleLinesUpToItsLevel) {
  Set("MRC_LOG", "warn");
  Set("MRC_HOST", "wrong");
  EXPECT_EQ(Printed(LogLevel::kWarn, "one\ntwo\n"),
            absl::StrCat("mrc[", getpid(), "] warn: one two\n"));
  EXPECT_EQ(Printed(LogLevel::kInfo, "detail"), "");
}

TEST(LogLimiter, PassesABurstOfAKindAndThenOneInEachPeriod) {
  LogLimiter limiter;
  const Instant start(1000s);
  int passed = 0;
  for (int i = 0; i < 1000; ++i) {
    const std::string message =
        absl::StrCat("QP ", i, " to fd00::", absl::Hex(i), " failed");
    const auto pass = limiter.Admit(message, start + i * 1ms);
    if (!pass) continue;
    EXPECT_EQ(pass->limited, ++passed == LogLimiter::kBurst);
  }
  EXPECT_EQ(passed, LogLimiter::kBurst);
  EXPECT_TRUE(limiter.Admit("out of memory", start + 1s));
  const Instant later = start + LogLimiter::kPeriod;
  EXPECT_EQ(limiter.Admit("QP 1 to ::1 failed", later).value().left_out,
            1000 - passed);
  EXPECT_FALSE(limiter.Admit("QP 1 to ::1 failed", later));
  EXPECT_FALSE(
      limiter.Admit("QP 1 to ::1 failed", later + 3600s).value().limited);
}

TEST_F(Variables, AMisspeltLevelStillShowsErrors) {
  Set("MRC_LOG", "loud");
  EXPECT_THAT(Printed(LogLevel::kError, "failed"), HasSubstr("failed"));
}

}  // namespace
}  // namespace mrc
