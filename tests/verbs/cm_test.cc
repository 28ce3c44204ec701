// rdma_cm on our devices, over loopback.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <rdma/rdma_verbs.h>
#include <sys/wait.h>

#include <optional>
#include <thread>

#include "cm/message.h"
#include "verbs/cm_end.h"

namespace mrc::test {
namespace {

// rdma_cm keeps its devices open for ever, so each test has a process.
class Cm : public ApiTest {
 protected:
  static void Alone(const std::function<void()>& body) {
    EXPECT_TRUE(Child([&](const Child& /*parent*/) { body(); }).Succeeds());
  }
};

TEST_F(Cm, EndsTradePrivateDataThenAMessageAndPart) {
  Alone([] {
    const CmEnd listener;
    const CmEnd client;
    client.Dial(listener.Listen("0.0.0.0"), "hello");
    std::string data;
    const CmEnd server(listener, data);
    EXPECT_EQ(data, "hello");
    EXPECT_EQ(server.id->context, &listener);
    EXPECT_EQ(rdma_get_dst_port(server.id), rdma_get_src_port(client.id));
    server.Accept("welcome");
    const CmEnd::News news = client.Next();
    EXPECT_EQ(std::pair(news.type, news.data),
              std::pair(RDMA_CM_EVENT_ESTABLISHED, std::string("welcome")));
    EXPECT_EQ(server.Next().type, RDMA_CM_EVENT_ESTABLISHED);

    char sent[] = "message";
    char got[sizeof sent] = "";
    const auto mr = Own(rdma_reg_msgs(server.id, got, sizeof got));
    for (int i = 0; i < 2; ++i)
      ASSERT_EQ(rdma_post_recv(server.id, nullptr, got, sizeof got, mr.get()),
                0);
    ASSERT_EQ(rdma_post_send(client.id, nullptr, sent, sizeof sent, nullptr,
                             IBV_SEND_INLINE),
              0);
    ibv_wc wc{};
    ASSERT_EQ(rdma_get_recv_comp(server.id, &wc), 1);
    EXPECT_STREQ(got, sent);

    for (const CmEnd* end : {&client, &server})
      ASSERT_EQ(rdma_disconnect(end->id), 0);
    for (const CmEnd* end : {&client, &server})
      EXPECT_EQ(end->Next().type, RDMA_CM_EVENT_DISCONNECTED);
    ASSERT_EQ(rdma_get_recv_comp(server.id, &wc), 1);
    EXPECT_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
  });
}

TEST_F(Cm, ARejectionSaysWhoMadeItAndWhy) {
  Alone([] {
    std::optional<CmEnd> listener(std::in_place);
    const __be16 port = listener->Listen("127.0.0.1");
    const CmEnd clients[3];
    clients[0].Dial(port);
    std::string data;
    ASSERT_EQ(rdma_reject(CmEnd(*listener, data).id, "busy", 4), 0);
    const CmEnd::News news = clients[0].Next();
    EXPECT_EQ(std::tuple(news.type, news.status, news.data),
              std::tuple(RDMA_CM_EVENT_REJECTED, 28, "busy"));

    clients[1].Dial(port);
    ASSERT_TRUE(IsReadable(listener->channel->fd, 60000));
    listener.reset();
    EXPECT_EQ(clients[1].Next().status, 28);
    clients[2].Dial(port);
    EXPECT_EQ(clients[2].Next().status, 8);
  });
}

TEST_F(Cm, AListenerMayStartJustAfterItWasDialed) {
  Alone([] {
    const CmEnd listener;
    sockaddr_in own = Ipv4("127.0.0.1");
    ASSERT_EQ(rdma_bind_addr(listener.id, reinterpret_cast<sockaddr*>(&own)),
              0);
    const CmEnd client;
    client.Dial(rdma_get_src_port(listener.id), "early");
    // Time for the refusal to arrive.
    ASSERT_FALSE(IsReadable(client.channel->fd, 20));
    ASSERT_EQ(rdma_listen(listener.id, 0), 0);
    std::string data;
    const CmEnd server(listener, data);
    EXPECT_EQ(data, "early");
    EXPECT_EQ(rdma_get_dst_port(server.id), rdma_get_src_port(client.id));
    server.Accept();
    EXPECT_EQ(client.Next().type, RDMA_CM_EVENT_ESTABLISHED);
  });
}

TEST_F(Cm, AnEndThatLeavesEarlyGivesTheOtherOneLastEvent) {
  Alone([] {
    const CmEnd listener;
    const __be16 port = listener.Listen("0.0.0.0");
    std::string data;
    std::optional<CmEnd> client(std::in_place);
    client->Dial(port);
    const CmEnd deserted(listener, data);
    client.emplace().Dial(port);
    EXPECT_EQ(deserted.Next().type, RDMA_CM_EVENT_REJECTED);

    CmEnd(listener, data).Accept();
    EXPECT_EQ(client->Next().type, RDMA_CM_EVENT_ESTABLISHED);
    EXPECT_EQ(client->Next().type, RDMA_CM_EVENT_DISCONNECTED);
  });
}

TEST_F(Cm, AThreadThatFetchesEventsMayCallAgainAfterTheChannelHasGone) {
  Alone([] {
    std::optional<CmEnd> end(std::in_place);
    rdma_event_channel* const channel = end->channel;
    ASSERT_EQ(fcntl(channel->fd, F_SETFL, O_NONBLOCK), 0);
    std::thread([&] { end->Dial(htons(9)); }).join();
    end.reset();
    rdma_cm_event* event = nullptr;
    EXPECT_EQ(rdma_get_cm_event(channel, &event), -1);
    EXPECT_EQ(errno, EAGAIN);
  });
}

TEST_F(Cm, AForkCanMeetAnotherThreadsCall) {
  Alone([] {
    const CmEnd first;
    const std::jthread caller([](const std::stop_token& stop) {
      while (!stop.stop_requested()) CmEnd().Listen("127.0.0.2");
    });
    for (int i = 0; i < 50; ++i) {
      const pid_t child = fork();
      if (child == 0) _exit(0);
      ASSERT_EQ(waitpid(child, nullptr, 0), child);
    }
  });
}

TEST_F(Cm, APeerThatIsKilledIsDisconnected) {
  Alone([] {
    Child peer([](const Child& parent) {
      const CmEnd client;
      client.Dial(parent.Exchange().qpn);
      client.Next();
      parent.Exchange();
    });
    const CmEnd listener;
    peer.Exchange(
        {.gid = {}, .qpn = listener.Listen("0.0.0.0"), .rkey = 0, .memory = 0});
    std::string data;
    const CmEnd server(listener, data);
    server.Accept();
    EXPECT_EQ(server.Next().type, RDMA_CM_EVENT_ESTABLISHED);
    peer.Kill();
    EXPECT_EQ(server.Next().type, RDMA_CM_EVENT_DISCONNECTED);
  });
}

TEST_F(Cm, AStrangerOnThePortIsDroppedAndTheSameTcpPortStaysFree) {
  Alone([] {
    const CmEnd listener;
    const __be16 port = listener.Listen("127.0.0.1");
    const sockaddr_in carrier =
        Ipv4("127.0.0.1", htons(cm::OtherPort(ntohs(port), false)));
    EXPECT_NE(carrier.sin_port, port);
    const int stranger = socket(AF_INET, SOCK_STREAM, 0);
    ASSERT_EQ(connect(stranger, reinterpret_cast<const sockaddr*>(&carrier),
                      sizeof carrier),
              0);
    char text[] = "GET / HTTP/1.0\r\n\r\n";
    ASSERT_GT(write(stranger, text, sizeof text), 0);
    EXPECT_LE(read(stranger, text, 1), 0);
    close(stranger);
    EXPECT_FALSE(IsReadable(listener.channel->fd));
  });
}

TEST_F(Cm, CallsOutOfTurnAreRefusedWithTheirCause) {
  Alone([] {
    const CmEnd end;
    MakeNonBlocking(end.channel->fd);
    rdma_cm_event* event = nullptr;
    EXPECT_MINUS_ONE(rdma_get_cm_event(end.channel, &event), EAGAIN,
                     "no event");
    EXPECT_MINUS_ONE(rdma_connect(end.id, nullptr), EINVAL,
                     "rdma_resolve_route");
    EXPECT_MINUS_ONE(rdma_accept(end.id, nullptr), EINVAL, "no request");
    EXPECT_MINUS_ONE(rdma_disconnect(end.id), EINVAL, "not connected");
    EXPECT_MINUS_ONE(rdma_listen(nullptr, 0), EINVAL, "id is NULL");
    sockaddr_in taken = Ipv4("127.0.0.1");
    ASSERT_EQ(rdma_bind_addr(end.id, reinterpret_cast<sockaddr*>(&taken)), 0);
    taken.sin_port = rdma_get_src_port(end.id);
    EXPECT_MINUS_ONE(
        rdma_bind_addr(CmEnd().id, reinterpret_cast<sockaddr*>(&taken)),
        EADDRINUSE, "cannot bind 127.0.0.1");
  });
}

}  // namespace

}  // namespace mrc::test
