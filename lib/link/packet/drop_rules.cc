#include "link/packet/drop_rules.h"

#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include <initializer_list>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "base/error.h"
#include "wire/ip.h"

namespace mrc::packet {
namespace {

constexpr char kChain[] = "prerouting";
// Before defragmentation and connection tracking.
constexpr int32_t kPriority = -450;

template <typename T>
auto Own(T* object, void (*release)(const T*)) {
  if (object == nullptr) throw std::bad_alloc();
  return std::unique_ptr<T, void (*)(const T*)>(object, release);
}

// One transaction.
class Batch {
 public:
  explicit Batch(size_t patterns) : buffer_((patterns + 1) * kMostForARule) {
    last_ = nftnl_batch_begin(buffer_.data(), 0);
  }

  nlmsghdr* Create(uint16_t what, uint16_t family) {
    return last_ = nftnl_nlmsg_build_hdr(End(), what, family,
                                         NLM_F_CREATE | NLM_F_APPEND, 0);
  }

  // The kernel answers with the first error, or else acknowledges the last
  // rule.
  bool Commit(mnl_socket* socket) {
    last_->nlmsg_flags |= NLM_F_ACK;
    last_ = nftnl_batch_end(End(), 0);
    if (mnl_socket_sendto(socket, buffer_.data(), End() - buffer_.data()) < 0)
      return false;
    const ssize_t size = recv(mnl_socket_get_fd(socket), buffer_.data(),
                              buffer_.size(), MSG_DONTWAIT);
    return size >= 0 &&
           mnl_cb_run(buffer_.data(), size, 0, 0, nullptr, nullptr) >= 0;
  }

 private:
  static constexpr size_t kMostForARule = 2048;

  char* End() { return static_cast<char*>(mnl_nlmsg_get_payload_tail(last_)); }

  std::vector<char> buffer_;
  nlmsghdr* last_;
};

using Attributes = std::initializer_list<std::pair<uint16_t, uint32_t>>;

// Each of `data` is a big-endian number of `size` bytes.
void AddExpression(nftnl_rule* rule, const char* name, Attributes numbers,
                   Attributes data = {}, uint32_t size = 0) {
  auto expression = Own(nftnl_expr_alloc(name), nftnl_expr_free);
  for (const auto& [type, value] : numbers)
    nftnl_expr_set_u32(expression.get(), type, value);
  for (const auto& [type, value] : data) {
    uint8_t bytes[4];
    wire::Store32(bytes, value);
    nftnl_expr_set(expression.get(), type, bytes + 4 - size, size);
  }
  nftnl_rule_add_expr(rule, expression.release());
}

void AddRule(Batch& batch, uint8_t family, const char* table,
             const FramePattern& pattern) {
  const auto rule = Own(nftnl_rule_alloc(), nftnl_rule_free);
  nftnl_rule_set_str(rule.get(), NFTNL_RULE_TABLE, table);
  nftnl_rule_set_str(rule.get(), NFTNL_RULE_CHAIN, kChain);
  for (const auto& [offset, size, value, mask] : pattern.fields) {
    AddExpression(rule.get(), "payload",
                  {{NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1},
                   {NFTNL_EXPR_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER},
                   {NFTNL_EXPR_PAYLOAD_OFFSET, offset},
                   {NFTNL_EXPR_PAYLOAD_LEN, size}});
    if (mask != 0) {
      AddExpression(
          rule.get(), "bitwise",
          {{NFTNL_EXPR_BITWISE_SREG, NFT_REG_1},
           {NFTNL_EXPR_BITWISE_DREG, NFT_REG_1},
           {NFTNL_EXPR_BITWISE_LEN, size}},
          {{NFTNL_EXPR_BITWISE_MASK, mask}, {NFTNL_EXPR_BITWISE_XOR, 0}}, size);
    }
    AddExpression(
        rule.get(), "cmp",
        {{NFTNL_EXPR_CMP_SREG, NFT_REG_1}, {NFTNL_EXPR_CMP_OP, NFT_CMP_EQ}},
        {{NFTNL_EXPR_CMP_DATA, value}}, size);
  }
  AddExpression(rule.get(), "immediate",
                {{NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT},
                 {NFTNL_EXPR_IMM_VERDICT, NF_DROP}});
  nftnl_rule_nlmsg_build_payload(batch.Create(NFT_MSG_NEWRULE, family),
                                 rule.get());
}

void AddTable(Batch& batch, uint8_t family, const char* name) {
  const auto table = Own(nftnl_table_alloc(), nftnl_table_free);
  nftnl_table_set_str(table.get(), NFTNL_TABLE_NAME, name);
  nftnl_table_set_u32(table.get(), NFTNL_TABLE_FLAGS, NFT_TABLE_F_OWNER);
  nftnl_table_nlmsg_build_payload(batch.Create(NFT_MSG_NEWTABLE, family),
                                  table.get());

  const auto chain = Own(nftnl_chain_alloc(), nftnl_chain_free);
  nftnl_chain_set_str(chain.get(), NFTNL_CHAIN_TABLE, name);
  nftnl_chain_set_str(chain.get(), NFTNL_CHAIN_NAME, kChain);
  nftnl_chain_set_str(chain.get(), NFTNL_CHAIN_TYPE, "filter");
  nftnl_chain_set_u32(chain.get(), NFTNL_CHAIN_HOOKNUM, NF_INET_PRE_ROUTING);
  nftnl_chain_set_s32(chain.get(), NFTNL_CHAIN_PRIO, kPriority);
  nftnl_chain_nlmsg_build_payload(batch.Create(NFT_MSG_NEWCHAIN, family),
                                  chain.get());
}

}  // namespace

absl::StatusOr<kernel::NetlinkSocket> AddDropRules(
    std::span<const FramePattern> patterns) {
  absl::StatusOr<kernel::NetlinkSocket> socket =
      kernel::OpenNetlink(NETLINK_NETFILTER);
  if (!socket.ok()) return socket;
  const std::string table =
      absl::StrCat("libmrc_", mnl_socket_get_portid(socket->get()));

  Batch batch(patterns.size());
  for (const uint16_t type : {wire::kEtherTypeIpv4, wire::kEtherTypeIpv6}) {
    const uint8_t family =
        type == wire::kEtherTypeIpv4 ? NFPROTO_IPV4 : NFPROTO_IPV6;
    bool has_table = false;
    for (const FramePattern& pattern : patterns) {
      if (pattern.ether_type != type) continue;
      if (!std::exchange(has_table, true))
        AddTable(batch, family, table.c_str());
      AddRule(batch, family, table.c_str(), pattern);
    }
  }
  if (!batch.Commit(socket->get())) return SystemError("nftables");
  return socket;
}

}  // namespace mrc::packet
