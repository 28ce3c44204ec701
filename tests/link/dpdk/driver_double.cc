#include "link/dpdk/driver_double.h"

#include <dlfcn.h>
#include <netinet/in.h>

#include <algorithm>

#include "wire/ip.h"

// The function that this program's definition hides.
#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace mrc::test {
namespace {

std::atomic<DriverDouble*> the_driver = nullptr;

DriverDouble* Bifurcated() {
  DriverDouble* driver = the_driver;
  return driver != nullptr && driver->bifurcated ? driver : nullptr;
}

// False for an item that is not modelled.
bool AddItem(const rte_flow_item& item, DriverDouble::Rule& rule,
             size_t& next_type) {
  const auto append = [&](size_t size, size_t type_offset) {
    next_type = rule.value.size() + type_offset;
    std::copy_n(static_cast<const uint8_t*>(item.spec), size,
                std::back_inserter(rule.value));
    std::copy_n(static_cast<const uint8_t*>(item.mask), size,
                std::back_inserter(rule.mask));
    return true;
  };
  const auto require_type = [&](std::vector<uint8_t> type) {
    std::ranges::copy(type, &rule.value[next_type]);
    std::fill_n(&rule.mask[next_type], type.size(), 0xFF);
  };
  switch (item.type) {
    case RTE_FLOW_ITEM_TYPE_ETH:
      return append(wire::kEthernetSize, 12);
    case RTE_FLOW_ITEM_TYPE_IPV4:
      require_type({0x08, 0x00});
      return append(wire::kIpv4Size, 9);
    case RTE_FLOW_ITEM_TYPE_IPV6:
      require_type({0x86, 0xDD});
      return static_cast<const rte_flow_item_ipv6*>(item.spec)->hdr.proto !=
                 IPPROTO_ROUTING &&
             append(wire::kIpv6Size, 6);
    case RTE_FLOW_ITEM_TYPE_UDP:
      require_type({IPPROTO_UDP});
      return append(wire::kUdpSize, 0);
    default:
      return false;
  }
}

int Refuse(rte_flow_error* error, int code, const char* why) {
  return rte_flow_error_set(error, code, RTE_FLOW_ERROR_TYPE_UNSPECIFIED,
                            nullptr, why);
}

}  // namespace

DriverDouble::DriverDouble() { the_driver = this; }
DriverDouble::~DriverDouble() { the_driver = nullptr; }

bool DriverDouble::Takes(std::span<const uint8_t> frame) const {
  if (!isolated) return started;
  return std::ranges::any_of(rules, [&](const Rule& rule) {
    for (size_t i = 0; i < rule.mask.size(); ++i) {
      if (i >= frame.size() || ((frame[i] ^ rule.value[i]) & rule.mask[i]) != 0)
        return false;
    }
    return true;
  });
}

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int rte_eth_dev_info_get(uint16_t port, rte_eth_dev_info* info) {
  const int result = REAL(rte_eth_dev_info_get)(port, info);
  const DriverDouble* driver = the_driver;
  if (driver != nullptr && driver->name != nullptr)
    info->driver_name = driver->name;
  if (Bifurcated() != nullptr) info->max_rx_pktlen = 65536;
  return result;
}

int rte_eth_dev_set_mtu(uint16_t port, uint16_t mtu) {
  const DriverDouble* driver = the_driver;
  return driver != nullptr && driver->set_mtu
             ? driver->set_mtu(mtu)
             : REAL(rte_eth_dev_set_mtu)(port, mtu);
}

int rte_eth_link_get_nowait(uint16_t port, rte_eth_link* link) {
  const int result = REAL(rte_eth_link_get_nowait)(port, link);
  if (const DriverDouble* driver = the_driver;
      driver != nullptr && driver->speed) {
    const uint32_t speed = driver->speed(port);
    link->link_status = speed != 0;
    // As i40e, which gives a speed for a link that is down.
    link->link_speed = speed != 0 ? speed : RTE_ETH_SPEED_NUM_100M;
  }
  return result;
}

int rte_eth_stats_get(uint16_t port, rte_eth_stats* stats) {
  const int result = REAL(rte_eth_stats_get)(port, stats);
  if (const DriverDouble* driver = the_driver) stats->imissed = driver->missed;
  return result;
}

int rte_eth_allmulticast_enable(uint16_t port) {
  if (DriverDouble* driver = the_driver) driver->all_multicast = true;
  return REAL(rte_eth_allmulticast_enable)(port);
}

int rte_eth_dev_start(uint16_t port) {
  if (DriverDouble* driver = Bifurcated()) driver->started = true;
  return REAL(rte_eth_dev_start)(port);
}

int rte_eth_dev_stop(uint16_t port) {
  if (DriverDouble* driver = Bifurcated()) driver->started = false;
  return REAL(rte_eth_dev_stop)(port);
}

int rte_flow_isolate(uint16_t port, int set, rte_flow_error* error) {
  DriverDouble* driver = Bifurcated();
  if (driver == nullptr) return REAL(rte_flow_isolate)(port, set, error);
  if (driver->refuses_isolation) return Refuse(error, ENOTSUP, "old firmware");
  if (driver->started) return Refuse(error, EBUSY, "port must be stopped");
  driver->isolated = set != 0;
  return 0;
}

rte_flow* rte_flow_create(uint16_t port, const rte_flow_attr* attributes,
                          const rte_flow_item pattern[],
                          const rte_flow_action actions[],
                          rte_flow_error* error) {
  DriverDouble* driver = Bifurcated();
  if (driver == nullptr)
    return REAL(rte_flow_create)(port, attributes, pattern, actions, error);
  bool valid = driver->started && !driver->refuses_rules &&
               attributes->ingress != 0 &&
               actions[0].type == RTE_FLOW_ACTION_TYPE_QUEUE;
  DriverDouble::Rule rule;
  for (size_t next_type = 0;
       valid && pattern->type != RTE_FLOW_ITEM_TYPE_END;) {
    valid = AddItem(*pattern++, rule, next_type);
  }
  if (!valid) {
    Refuse(error, ENOTSUP, "no such rule");
    return nullptr;
  }
  driver->rules.push_back(rule);
  return reinterpret_cast<rte_flow*>(driver);
}

int rte_flow_flush(uint16_t port, rte_flow_error* error) {
  DriverDouble* driver = Bifurcated();
  if (driver == nullptr) return REAL(rte_flow_flush)(port, error);
  driver->rules.clear();
  return 0;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop

}  // namespace mrc::test
