#include "torch/c10d/backend.h"

#include <c10/util/Logging.h>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

namespace mrc::pytorch {
namespace {

Store Adapt(const Backend::StorePointer& store) {
  auto* prefixed = dynamic_cast<c10d::PrefixStore*>(store.get());
  const auto inner =
      prefixed == nullptr ? store : prefixed->getUnderlyingNonPrefixStore();
  const auto* server = dynamic_cast<c10d::TCPStore*>(inner.get());
  return {.set = [store](const std::string& key,
                         const std::string& value) { store->set(key, value); },
          .find =
              [store](const std::string& key) {
                return store->check({key})
                           ? std::optional(store->get_to_str(key))
                           : std::nullopt;
              },
          .host = server == nullptr ? "" : server->getHost()};
}

std::shared_ptr<Session> Join(const Backend::StorePointer& store, int rank,
                              int size, const Backend::Options& options) {
  TORCH_CHECK_VALUE(rank >= 0 && rank < size, "there is no rank ", rank,
                    " in a group of ", size);
  const auto name_rank = [global = options.global_ranks_in_group](int each) {
    if (std::cmp_greater_equal(each, global.size()) ||
        std::cmp_equal(global[each], each))
      return c10::str("rank ", each);
    return c10::str("rank ", each, " (global rank ", global[each], ")");
  };
  const auto warn = [](const std::string& text) {
    LOG(WARNING) << "mrc: " << text;
  };
  try {
    return Session::Open({rank,
                          size,
                          Adapt(store),
                          ToDuration(options.timeout),
                          {DescribeCall, name_rank},
                          warn});
  } catch (const std::runtime_error& error) {
    ThrowBackendError(error.what());
  }
}

}  // namespace

Backend::Backend(StorePointer store, int rank, int size,
                 c10::intrusive_ptr<Options> options, bool joins)
    : c10d::Backend(rank, size),
      store_(std::move(store)),
      options_(std::move(options)) {
  if (joins) session_ = Join(store_, rank, size, *options_);
  init();
}

void Backend::shutdown() {
  if (const auto session = session_.load()) session->Close();
}

void Backend::abort() {
  const auto session = session_.load();
  if (session != nullptr && !session->is_inherited()) session->group.Abort();
  shutdown();
}

#ifdef C10D_BACKEND_HAS_RECONFIGURE
Backend::Handle Backend::reconfigure(const c10d::ReconfigureOptions& options) {
  auto handles = std::visit(
      [](const auto& given) { return std::vector(given.begin(), given.end()); },
      options.handles);
  if (!std::holds_alternative<std::vector<std::string>>(options.handles))
    std::ranges::sort(handles);
  TORCH_CHECK_VALUE(std::ranges::count(handles, handle_) == 1,
                    "the handles must have this rank's own once");
  shutdown();
  rank_ =
      static_cast<int>(std::ranges::find(handles, handle_) - handles.begin());
  size_ = static_cast<int>(handles.size());
  collectives_ = 0;
  options_->global_ranks_in_group.clear();
  session_ = Join(c10::make_intrusive<c10d::PrefixStore>(
                      c10::str("reconfigure/", options.uuid), store_),
                  rank_, size_,
                  Options(kName, options.timeout.value_or(options_->timeout)));
  return barrier({});
}
#endif

c10::intrusive_ptr<c10d::Backend> Backend::split(
    const StorePointer& store, const std::vector<int>& ranks,
    const c10::intrusive_ptr<Options>& options) {
  const auto own = std::ranges::find(ranks, rank_);
  if (own == ranks.end()) return nullptr;
  const auto chosen = c10::make_intrusive<Options>(kName, options->timeout);
  const std::vector<uint64_t>& global = options_->global_ranks_in_group;
  for (const int rank : ranks)
    chosen->global_ranks_in_group.push_back(global.empty() ? rank
                                                           : global.at(rank));
  return c10::make_intrusive<Backend>(store, own - ranks.begin(), ranks.size(),
                                      chosen);
}

c10::intrusive_ptr<c10d::Backend> Backend::merge(
    const StorePointer& store, const c10::intrusive_ptr<Options>& options,
    const int& rank, const int& size) {
  return c10::make_intrusive<Backend>(
      store, rank, size, c10::make_intrusive<Options>(kName, options->timeout));
}

}  // namespace mrc::pytorch
