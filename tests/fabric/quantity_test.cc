#include "fabric/quantity.h"

#include <gmock/gmock.h>

#include "base/time.h"
#include "fabric/fault.h"

namespace mrc::fabric {
namespace {

TEST(Quantity, SizesAreBinaryUnlessTheyEndInPlainB) {
  for (const char* text : {"1048576", "1M", "1m", "1Mi", "1MiB", " 1024 K "}) {
    EXPECT_EQ(ParseSize(text), 1 << 20) << text;
  }
  EXPECT_EQ(ParseSize("4KB"), 4000);
  EXPECT_EQ(ParseSize("1.5K"), 1536);
  for (const char* text : {"", "K", "-1K", "1X", "1,5M", "nan"}) {
    EXPECT_FALSE(ParseSize(text)) << text;
  }
}

TEST(Quantity, OnlyAProgramsOwnTimesMayBeBareSeconds) {
  for (const char* text : {"120", "120s", "2m", "2 min", "120000ms"}) {
    EXPECT_EQ(ParseSeconds(text), std::chrono::seconds(120)) << text;
  }
  EXPECT_EQ(ParseTime("1.5h"), std::chrono::minutes(90));
  EXPECT_FALSE(ParseTime("120"));
  EXPECT_FALSE(ParseTime("5m"));
}

TEST(Quantity, RatesAreInBitsUnlessTheyHaveACapitalB) {
  for (const char* text :
       {"8G", "8Gbps", "8 Gb/s", "8Gbit", "8000mbit/s", "1GB/s", "1GBps"}) {
    EXPECT_EQ(ParseRate(text).value_or(Rate()).BytesIn(1s), 1e9) << text;
    const auto faults = ParseFaults(std::string("all:rate=") + text);
    ASSERT_TRUE(faults.ok()) << text;
    EXPECT_EQ(faults->at(0).rate.BytesIn(1s), 1e9) << text;
  }
  EXPECT_FALSE(ParseRate("1GB"));
  EXPECT_FALSE(ParseFaults("all:rate=1GB").ok());
  EXPECT_FALSE(ParseRate("100"));
}

TEST(Quantity, ADecimalCommaInAFaultIsQuotedWhole) {
  EXPECT_THAT(std::string(ParseFaults("all:loss=1,5%").status().message()),
              testing::HasSubstr("\"all:loss=1,5%\""));
}

}  // namespace
}  // namespace mrc::fabric
