// The GID table of a device on real interfaces, and its events.

#include <arpa/inet.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "api/rig.h"
#include "link/network_namespace.h"

namespace mrc::test {
namespace {

using testing::Contains;
using testing::ElementsAre;

// The parameter is the link.
class Gids : public ApiTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    MRC_SKIP_WITHOUT_NAMESPACES();
    here_.emplace();
    there_.emplace();
    Cable();
    const std::string path = folder_ + "/interfaces.toml";
    const std::string device = "[[device]]\nlink = '" + GetParam() +
                               "'\nentropy = 'udp'\n" + GetParam() +
                               ".interfaces = ['p0']\n";
    std::ofstream(path) << device << device;
    Set("MRC_CONFIG", path);
  }

  // With one link-local address at each end.
  void Cable() {
    here_->Join(*there_, 1, 9000);
    here_->Ip("address flush dev p0\naddress add fe80::1/64 dev p0");
    there_->Ip("address flush dev p0\naddress add fe80::2/64 dev p0");
  }
  static Host OpenIn(const NetworkNamespace& place, const char* name) {
    const NetworkNamespace::Visit visit(place);
    return Host(name);
  }

  static std::vector<std::string> Table(const Host& host) {
    ibv_port_attr port{};
    Require(ibv_query_port(host.verbs.get(), 1, &port) == 0);
    std::vector<std::string> table;
    for (int index = 0; index < port.gid_tbl_len; ++index) {
      ibv_gid gid{};
      Require(ibv_query_gid(host.verbs.get(), 1, index, &gid) == 0);
      char text[INET6_ADDRSTRLEN];
      const std::string name = inet_ntop(AF_INET6, gid.raw, text, sizeof text);
      table.push_back(name.starts_with("::ffff:") ? name.substr(7) : name);
    }
    return table;
  }
  static int IndexOf(const Host& host, const std::string& address) {
    const std::vector<std::string> table = Table(host);
    const auto found = std::ranges::find(table, address);
    return found == table.end() ? -1 : static_cast<int>(found - table.begin());
  }
  static void AwaitEvent(const Host& host, ibv_event_type type) {
    Await([&] {
      if (!IsReadable(host.verbs->async_fd, 10)) return false;
      ibv_async_event event{};
      Require(ibv_get_async_event(host.verbs.get(), &event) == 0);
      EXPECT_EQ(event.element.port_num, 1);
      ibv_ack_async_event(&event);
      return event.event_type == type;
    });
  }

  static void ConnectFrom(Endpoint& end, int index, const Endpoint& peer,
                          int peer_index) {
    end.peer = peer.address();
    Require(ibv_query_gid(peer.host.verbs.get(), 1, peer_index,
                          &end.peer.gid) == 0);
    Change rtr = Change::ToRtr(end.peer);
    rtr.verbs.ah_attr.grh.sgid_index = index;
    for (const Change& change :
         {Change::To(IBV_QPS_INIT), rtr, Change::To(IBV_QPS_RTS)}) {
      Require(change.ApplyTo(end.qp.get()) == 0);
    }
  }
  void ExpectTransfer(const Host& a, const std::string& from, const Host& b,
                      const std::string& to) const {
    SCOPED_TRACE(from + " to " + to);
    Endpoint sender(a);
    Endpoint target(b);
    {
      const NetworkNamespace::Visit visit(*here_);
      ConnectFrom(sender, IndexOf(a, from), target, IndexOf(b, to));
    }
    {
      const NetworkNamespace::Visit visit(*there_);
      ConnectFrom(target, IndexOf(b, to), sender, IndexOf(a, from));
    }
    sender.memory.Fill(3);
    sender.PostWrite(100000);
    EXPECT_EQ(AwaitCompletion(sender.cq).status, IBV_WC_SUCCESS);
    EXPECT_TRUE(target.memory.Holds(3, 100000));
  }

  std::optional<NetworkNamespace> here_;
  std::optional<NetworkNamespace> there_;
};

TEST_P(Gids, EveryAddressHasAnIndexThatCarriesData) {
  here_->Ip(
      "address add 10.0.0.1/24 dev p0\naddress add 10.0.1.1/24 dev p0\n"
      "address add fd00::1/64 dev p0");
  there_->Ip(
      "address add 10.0.0.2/24 dev p0\naddress add 10.0.1.2/24 dev p0\n"
      "address add fd00::2/64 dev p0");
  const Host a = OpenIn(*here_, "mrc0");
  const Host b = OpenIn(*there_, "mrc1");
  EXPECT_THAT(Table(a),
              ElementsAre("10.0.0.1", "10.0.0.1", "10.0.0.1", "10.0.0.1",
                          "10.0.1.1", "fd00::1", "fe80::1"));
  for (const std::string start : {"10.0.0.", "10.0.1.", "fd00::", "fe80::"}) {
    ExpectTransfer(a, start + "1", b, start + "2");
  }
  ExpectTransfer(a, "10.0.1.1", b, "10.0.0.2");
}

TEST_P(Gids, AnAddressThatAloneHasAGatewayTakesIndexTwo) {
  here_->Ip(
      "address add 10.0.0.1/24 dev p0\naddress add 10.0.1.1/24 dev p0\n"
      "route add 10.5.0.0/16 via 10.0.1.254");
  EXPECT_THAT(Table(OpenIn(*here_, "mrc0")),
              ElementsAre("10.0.0.1", "10.0.0.1", "10.0.1.1", "10.0.0.1",
                          "10.0.1.1", "fe80::1"));
  here_->Ip("route add default via 10.0.0.254");
  EXPECT_EQ(Table(OpenIn(*here_, "mrc0"))[2], "10.0.0.1");
}

TEST_P(Gids, AddressesThatComeAndGoAreFollowedWithAnEvent) {
  here_->Ip("address add 10.0.0.1/24 dev p0");
  there_->Ip("address add 10.0.0.2/24 dev p0\naddress add 10.0.1.2/24 dev p0");
  const Host a = OpenIn(*here_, "mrc0");
  const Host b = OpenIn(*there_, "mrc1");
  here_->Ip("address add 10.0.1.1/24 dev p0");
  AwaitEvent(a, IBV_EVENT_GID_CHANGE);
  ASSERT_EQ(IndexOf(a, "10.0.1.1"), 5);
  ExpectTransfer(a, "10.0.1.1", b, "10.0.1.2");

  here_->Ip("address delete fe80::1/64 dev p0");
  AwaitEvent(a, IBV_EVENT_GID_CHANGE);
  EXPECT_EQ(Table(a)[4], "::");
  ibv_gid_entry entries[6];
  EXPECT_ERRNO(ibv_query_gid_ex(a.verbs.get(), 1, 4, entries, 0), ENODATA,
               "lost its address");
  EXPECT_EQ(ibv_query_gid_table(a.verbs.get(), entries, 6, 0), 5);

  here_->Ip("address delete 10.0.0.1/24 dev p0");
  AwaitEvent(a, IBV_EVENT_GID_CHANGE);
  EXPECT_THAT(Table(a), ElementsAre("10.0.1.1", "10.0.1.1", "10.0.1.1",
                                    "10.0.1.1", "::", "10.0.1.1"));
  ExpectTransfer(a, "10.0.1.1", b, "10.0.1.2");
}

TEST_P(Gids, AnInterfaceThatIsMadeAgainHasItsPortAndItsIndicesBack) {
  const auto number = [&] {
    here_->Ip("address add 10.0.0.1/24 dev p0");
    there_->Ip("address add 10.0.0.2/24 dev p0");
  };
  number();
  const Host a = OpenIn(*here_, "mrc0");
  const Host b = OpenIn(*there_, "mrc1");
  ExpectTransfer(a, "10.0.0.1", b, "10.0.0.2");
  here_->Ip("link delete p0");
  AwaitEvent(a, IBV_EVENT_PORT_ERR);
  for (const Host* host : {&a, &b})
    Await([&] { return Table(*host)[0] == "::"; });
  Cable();
  number();
  AwaitEvent(a, IBV_EVENT_PORT_ACTIVE);
  Await([&] { return Table(a)[3] == "10.0.0.1" && Table(b)[3] == "10.0.0.2"; });
  EXPECT_THAT(Table(a), Contains("fe80::1"));
  ExpectTransfer(a, "10.0.0.1", b, "10.0.0.2");
}

INSTANTIATE_TEST_SUITE_P(, Gids, testing::Values("udp", "packet"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace mrc::test
