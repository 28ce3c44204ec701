// Gloo's collectives, with every result checked. Nothing here knows of MRC:
// this is a Gloo program on its ibverbs transport, and mrc_run does the rest.
//
//   c++ -std=c++20 -O2 gloo_collectives.cc -lgloo -o gloo_collectives
//   store=$(mktemp -d)
//   for rank in 0 1 2 3; do mrc_run ./gloo_collectives $rank 4 $store & done

#include <getopt.h>
#include <gloo/allgather_ring.h>
#include <gloo/allreduce_halving_doubling.h>
#include <gloo/allreduce_ring.h>
#include <gloo/broadcast_one_to_all.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/rendezvous/prefix_store.h>
#include <gloo/transport/ibverbs/device.h>
#include <gloo/transport/tcp/device.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Device = std::shared_ptr<gloo::transport::Device>;

constexpr char kUsage[] =
    R"(Usage: gloo_collectives [OPTION...] RANK RANKS STORE
STORE is an empty folder that all ranks can reach.
  --bytes N       Each rank's data (1048576)
  --iterations N  The least number of runs of each collective (5)
  --seconds N     The least time to spend on each (0)
  --until FILE    Go on until this file exists
  --only NAME     ring, halving-doubling, all-gather or broadcast
  --tcp ADDRESS   Use Gloo's TCP transport, from this address
  --recover N     After a failure, connect again. N is how many failures there
                  have been: 0 at first, and 1 for the first replacement
  --die-after N   Be killed after N runs, to try that
)";

struct Options {
  int rank = 0;
  int ranks = 0;
  std::string store;
  int count = 1 << 18;
  int iterations = 5;
  int seconds = 0;
  std::string until;
  std::string only;
  std::string tcp;
  bool recover = false;
  int failures = 0;
  int die_after = -1;
};

bool Parse(int argc, char** argv, Options& options) {
  static constexpr option kOptions[] = {{"bytes", 1, nullptr, 'b'},
                                        {"iterations", 1, nullptr, 'i'},
                                        {"seconds", 1, nullptr, 's'},
                                        {"until", 1, nullptr, 'u'},
                                        {"only", 1, nullptr, 'o'},
                                        {"tcp", 1, nullptr, 't'},
                                        {"recover", 1, nullptr, 'r'},
                                        {"die-after", 1, nullptr, 'd'},
                                        {}};
  for (int key; (key = getopt_long(argc, argv, "", kOptions, nullptr)) != -1;) {
    if (key == '?') return false;
    if (key == 'b') options.count = std::atoi(optarg) / int{sizeof(int)};
    if (key == 'i') options.iterations = std::atoi(optarg);
    if (key == 's') options.seconds = std::atoi(optarg);
    if (key == 'u') options.until = optarg;
    if (key == 'o') options.only = optarg;
    if (key == 't') options.tcp = optarg;
    if (key == 'r') options.failures = std::atoi(optarg);
    if (key == 'd') options.die_after = std::atoi(optarg);
    options.recover |= key == 'r';
  }
  if (argc - optind != 3) return false;
  options.rank = std::atoi(argv[optind]);
  options.ranks = std::atoi(argv[optind + 1]);
  options.store = argv[optind + 2];
  const std::string& only = options.only;
  return options.ranks > 1 && options.rank >= 0 &&
         options.rank < options.ranks && options.count > 0 &&
         options.iterations > 0 &&
         (only.empty() || only == "ring" || only == "halving-doubling" ||
          only == "all-gather" || only == "broadcast");
}

// Differs for each rank, run and position.
int Input(int rank, int run, int index) {
  return (rank + 1) * (run % 100 + 1) + index % 65521;
}

// One set of connections among all ranks, and all that is built on them. It is
// never destroyed: Gloo would not wait for its own thread to finish with a
// pair, and aborts if a send is outstanding, as after a failure.
class Group {
 public:
  Group(const Options& options, Device device);
  ~Group() = delete;
  void Run();

 private:
  template <typename Algorithm, typename... Arguments>
  gloo::Algorithm& Make(Arguments... arguments) {
    return *algorithms_.emplace_back(
        std::make_unique<Algorithm>(context_, arguments...));
  }
  void Meet(const std::string& place);
  bool AnyRankWants(bool more);
  void Drain();
  template <typename Expected>
  void Measure(const char* name, gloo::Algorithm& algorithm,
               const std::vector<int>& result, Expected expected);

  const Options options_;
  gloo::rendezvous::FileStore files_;
  gloo::rendezvous::PrefixStore store_;
  std::shared_ptr<gloo::rendezvous::Context> context_;
  std::vector<int> data_;
  std::vector<int> gathered_;
  int votes_ = 0;
  gloo::Algorithm* vote_ = nullptr;
  std::vector<std::unique_ptr<gloo::Algorithm>> algorithms_;
  std::vector<std::unique_ptr<gloo::transport::Buffer>> buffers_;
};

Group::Group(const Options& options, Device device)
    : options_(options),
      files_(options.store),
      store_(std::to_string(options.failures), files_),
      context_(std::make_shared<gloo::rendezvous::Context>(options.rank,
                                                           options.ranks)),
      data_(options.count) {
  // Ranks notice a failure at different times, and a replacement must start.
  Meet("start");
  // A rank that is not sending to the dead one has only this to tell it.
  if (options.recover) context_->setTimeout(std::chrono::seconds(3));
  context_->connectFullMesh(store_, device);
  // Gloo's own thread ends the process at a failed completion, on any RDMA
  // device. With synchronous pairs, this thread gets an exception instead.
  for (int rank = 0; options.recover && rank < options.ranks; ++rank) {
    if (rank != options.rank) context_->getPair(rank)->setSync(true, true);
  }
}

void Group::Meet(const std::string& place) {
  store_.set(place + std::to_string(options_.rank), {'y'});
  for (int rank = 0; rank < options_.ranks; ++rank) {
    store_.wait({place + std::to_string(rank)}, std::chrono::minutes(1));
  }
}

bool Group::AnyRankWants(bool more) {
  votes_ = more ? 1 : 0;
  vote_->run();
  return votes_ != 0;
}

template <typename Expected>
void Group::Measure(const char* name, gloo::Algorithm& algorithm,
                    const std::vector<int>& result, Expected expected) {
  const auto end = Clock::now() + std::chrono::seconds(options_.seconds);
  Seconds spent{};
  int run = 0;
  for (;; ++run) {
    if (run == options_.die_after) std::raise(SIGKILL);
    for (int i = 0; i < options_.count; ++i)
      data_[i] = Input(options_.rank, run, i);
    // It also lines the ranks up, so that only the collective is timed.
    if (!AnyRankWants(run < options_.iterations || Clock::now() < end ||
                      (!options_.until.empty() &&
                       access(options_.until.c_str(), F_OK) != 0))) {
      break;
    }
    const auto start = Clock::now();
    algorithm.run();
    spent += Clock::now() - start;
    for (int i = 0; i < std::ssize(result); ++i) {
      if (result[i] == expected(run, i)) continue;
      std::fprintf(stderr, "rank %d: %s is WRONG in run %d, at element %d\n",
                   options_.rank, name, run, i);
      std::_Exit(1);
    }
  }
  const double bytes = sizeof(int) * static_cast<double>(result.size());
  std::printf("rank %d: %s of %.0f bytes is right in %d runs, at %.3f Gb/s\n",
              options_.rank, name, bytes, run,
              8e-9 * bytes * run / spent.count());
  std::fflush(stdout);
}

void Group::Run() {
  const int ranks = options_.ranks;
  const int count = options_.count;
  const std::vector<int*> data = {data_.data()};
  const auto chosen = [&](const char* name) {
    return options_.only.empty() || options_.only == name;
  };
  const auto sum = [&](int run, int i) {
    return ranks * (ranks + 1) / 2 * (run % 100 + 1) + ranks * (i % 65521);
  };
  vote_ = &Make<gloo::AllreduceRing<int>>(std::vector<int*>{&votes_}, 1);
  if (chosen("ring")) {
    Measure("ring", Make<gloo::AllreduceRing<int>>(data, count), data_, sum);
  }
  if (chosen("halving-doubling")) {
    Measure("halving-doubling",
            Make<gloo::AllreduceHalvingDoubling<int>>(data, count), data_, sum);
  }
  if (chosen("all-gather")) {
    gathered_.resize(data_.size() * ranks);
    const std::vector<const int*> input = {data_.data()};
    Measure("all-gather",
            Make<gloo::AllgatherRing<int>>(input, gathered_.data(), count),
            gathered_,
            [&](int run, int i) { return Input(i / count, run, i % count); });
  }
  if (chosen("broadcast")) {
    Measure("broadcast", Make<gloo::BroadcastOneToAll<int>>(data, count), data_,
            [](int run, int i) { return Input(0, run, i); });
  }
  Drain();
  Meet("end");
}

// Gloo's algorithms leave sends outstanding, which would fail if their peer
// left. This waits for a send on every pair, and so for all before it.
void Group::Drain() {
  const int slot = context_->nextSlot();
  for (int rank = 0; rank < options_.ranks; ++rank) {
    if (rank == options_.rank) continue;
    auto& pair = context_->getPair(rank);
    buffers_.push_back(pair->createRecvBuffer(slot, &votes_, sizeof votes_));
    buffers_.push_back(pair->createSendBuffer(slot, &votes_, sizeof votes_));
    buffers_.back()->send(0, 0);
    buffers_.back()->waitSend();
  }
}

Device OpenDevice(const Options& options) {
  if (!options.tcp.empty()) {
    return gloo::transport::tcp::CreateDevice(options.tcp.c_str());
  }
  // The first device, its first port, and its first GID.
  return gloo::transport::ibverbs::CreateDevice({"", 1, 0});
}

// Returns false after a failure.
bool RunGroup(const Options& options, const Device& device) {
  auto* group = new Group(options, device);
  try {
    group->Run();
    return true;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rank %d: failed: %s\n", options.rank, error.what());
    return false;
  }
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  if (!Parse(argc, argv, options)) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  try {
    const Device device = OpenDevice(options);
    for (; !RunGroup(options, device); ++options.failures) {
      if (!options.recover) return 1;
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rank %d: %s\n", options.rank, error.what());
    return 1;
  }
}
