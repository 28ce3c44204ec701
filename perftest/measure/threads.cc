#include "measure/threads.h"

#include <cerrno>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.h"
#include "clock.h"
#include "cpus.h"

namespace mrc::perf {
namespace {

class Crew {
 public:
  explicit Crew(const Round& round) : round_(round) {}

  void Play(uint32_t thread) {
    Run run(round_, thread, start_);
    Note(round_.test.latency ? RunWriteLat(run) : RunWriteBw(run));
    const std::vector<Flow> flows = run.Flows();

    const std::lock_guard lock(mutex_);
    played_.tally.Add(run.Total());
    played_.flows.resize(flows.size());
    for (size_t i = 0; i < flows.size(); ++i) {
      Flow& sum = played_.flows[i];
      sum.from = flows[i].from;
      sum.to = flows[i].to;
      sum.tally.Add(flows[i].tally);
    }
  }

  void PlayInParallel(uint32_t count) {
    const std::vector<uint16_t> cpus = AllowedCpus();
    std::vector<std::thread> threads;
    try {
      for (uint32_t thread = 0; thread < count; ++thread) {
        threads.emplace_back([&, thread] {
          if (cpus.size() == count) KeepToCpus({&cpus[thread], 1});
          Play(thread);
        });
      }
    } catch (const std::system_error& error) {
      Note(Error(EAGAIN, "cannot start a thread: ", error.what(),
                 "; lower --threads"));
    }
    for (std::thread& thread : threads) thread.join();
  }

  Played Take() { return std::move(played_); }

 private:
  void Note(const absl::Status& status) {
    if (!status.ok() && round_.monitor.Abandon()) played_.status = status;
  }

  const Round& round_;
  // One for all, so that threads that ran one after another do not add up.
  const Instant start_ = Now();
  std::mutex mutex_;
  Played played_;
};

}  // namespace

Played PlayOnThreads(const Round& round) {
  const auto count = static_cast<uint32_t>(round.test.threads);
  round.monitor.BeginRound(count);
  Crew crew(round);
  count == 1 ? crew.Play(0) : crew.PlayInParallel(count);
  return crew.Take();
}

}  // namespace mrc::perf
