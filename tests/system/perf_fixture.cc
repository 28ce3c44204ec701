#include "system/perf_fixture.h"

#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

namespace mrc::test {
namespace {

nlohmann::json Find(const std::string& text, const std::string& pointer) {
  return nlohmann::json::parse(text).at(nlohmann::json::json_pointer(pointer));
}

}  // namespace

const std::string kStandIn = " --libmrc " MRC_STAND_IN " --libverbs " MRC_VERBS;

std::string Report::Text(const std::string& pointer) const {
  return Find(text_, pointer).get<std::string>();
}

double Report::Number(const std::string& pointer) const {
  return Find(text_, pointer).get<double>();
}

size_t Report::Size(const std::string& pointer) const {
  return Find(text_, pointer).size();
}

std::vector<double> Report::Each(const std::string& list,
                                 const std::string& key) const {
  std::vector<double> numbers;
  for (const nlohmann::json& element : Find(text_, list)) {
    numbers.push_back(element.at(key).get<double>());
  }
  return numbers;
}

PerfTest::PerfTest() : folder_(testing::TempDir() + "mrc_perf.XXXXXX") {
  EXPECT_NE(mkdtemp(folder_.data()), nullptr);
  setenv("MRC_RUNTIME_DIR", folder_.c_str(), 1);
  for (const char* variable :
       {"MRC_CONFIG", "MRC_DEVICE", "MRC_HOST", "MRC_FAULTS", "MRC_PCAP",
        "MRC_STRICT", "MRC_ENGINES", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
        "PMIX_NAMESPACE", "SLURM_STEP_NUM_TASKS"}) {
    unsetenv(variable);
  }
}

PerfTest::~PerfTest() { std::filesystem::remove_all(folder_); }

Process PerfTest::Start(const std::string& flags,
                        const std::string& variables) {
  return {variables + " " MRC_PERF " " + flags, folder_};
}

Outcome PerfTest::Perf(const std::string& flags, const std::string& variables) {
  return Start(flags, variables).Wait();
}

std::string PerfTest::AddressOf(const Process& server) {
  return " 127.0.0.1 -p " + std::to_string(PortOf(server));
}

uint16_t PerfTest::PortOf(const Process& server) {
  const std::string before = "waiting for a client on port ";
  const std::string err = server.AwaitErr(before);
  return static_cast<uint16_t>(
      std::stoi(err.substr(err.find(before) + before.size())));
}

Report PerfTest::Written() const {
  return Report(ReadFile(folder_ + "/perftest_out.json"));
}

Report PerfTest::Succeeded(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  Report report(outcome.out);
  EXPECT_EQ(report.Text("/status"), "ok");
  return report;
}

Report PerfTest::Verified(const Outcome& outcome) {
  Report report = Succeeded(outcome);
  const std::vector<double> sizes = report.Each("/rows", "MsgSize");
  const std::vector<double> counts = report.Each("/rows", "n_iterations");
  double bytes = 0;
  for (size_t i = 0; i < sizes.size(); ++i) bytes += sizes[i] * counts[i];
  if (report.Text("/test_info/test") == "write_lat") bytes *= 2;
  EXPECT_GT(bytes, 0);
  EXPECT_EQ(report.Number("/mrc/verified_bytes"), bytes);
  return report;
}

}  // namespace mrc::test
