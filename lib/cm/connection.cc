#include "cm/connection.h"

#include <algorithm>

#include "base/error.h"
#include "cm/addresses.h"
#include "cm/manager.h"
#include "cm/queues.h"
#include "config/environment.h"
#include "message/protocol.h"
#include "os/steady_clock.h"

namespace mrc::cm {
namespace {

using State = Id::State;
using Type = Message::Type;

// InfiniBand's reasons for a rejection.
constexpr int kNoListener = 8;
constexpr int kByProgram = 28;
// For a peer's program to take its next step.
constexpr Duration kPatience = 60s;
constexpr Duration kTimeWait = 2s;
// qperf and perftest send their port before they listen on it, and count on a
// NIC's slower connection.
constexpr int kRedials = 2;

absl::Status SetData(Message& message, const void* data, uint8_t size) {
  if (data == nullptr && size != 0)
    return Error(EINVAL, "private_data is NULL, but its length is not 0");
  message.data = {};
  message.data_size = size;
  std::copy_n(static_cast<const uint8_t*>(data), size, message.data.begin());
  return absl::OkStatus();
}

// InfiniBand's messages have fixed sizes, and programs count on the padding.
uint8_t PaddedSize(const Message& message, bool datagrams) {
  static constexpr uint8_t kSizes[2][4] = {{56, 196, 0, 148},
                                           {180, 136, 0, 136}};
  return std::max(message.data_size,
                  kSizes[datagrams ? 1 : 0][static_cast<int>(message.type)]);
}

}  // namespace

void Connection::Enter(State state) {
  id_.state = state;
  id_.deadline = kNever;
  const Instant now = SteadyClock().Now();
  if (state == State::kAwaitingRequest || state == State::kAwaitingReply ||
      state == State::kAwaitingReady)
    id_.deadline = now + kPatience;
  // MRC survives the failure of the plane that this socket uses.
  if (state == State::kEstablished) id_.socket.IgnoreSilence();
  if (state == State::kDisconnected && !id_.synchronous)
    id_.deadline = now + kTimeWait;
  if (state >= State::kDisconnected) id_.socket = {};
}

absl::Status Connection::Offer(const rdma_conn_param* param) {
  const rdma_conn_param usual{
      nullptr, 0, RDMA_MAX_RESP_RES, RDMA_MAX_INIT_DEPTH, 1, 7, 7, 0, 0};
  if (param == nullptr && id_.qp == nullptr)
    return Error(EINVAL, "the id has no QP, so conn_param must give qp_num");
  if (param == nullptr) param = &usual;
  Message& own = id_.own;
  own.qpn = htonl(id_.qp != nullptr ? id_.qp->qp_num : param->qp_num);
  own.srq = id_.qp != nullptr ? uint8_t{id_.qp->srq != nullptr} : param->srq;
  own.responder_resources =
      std::min<size_t>(param->responder_resources, message::kMaxFetches);
  own.initiator_depth =
      std::min<size_t>(param->initiator_depth, message::kMaxFetches);
  own.flow_control = param->flow_control;
  own.retry_count = std::min<uint8_t>(param->retry_count, 7);
  own.rnr_retry_count = std::min<uint8_t>(param->rnr_retry_count, 7);
  return SetData(own, param->private_data, param->private_data_len);
}

// EAGAIN while TCP connects. After that, there is always room.
absl::Status Connection::Send(Type type) {
  id_.own.type = type;
  const auto sent = id_.socket.Send(&id_.own, sizeof id_.own);
  if (!sent.ok() || *sent == sizeof id_.own) return sent.status();
  return Error(*sent == 0 ? EAGAIN : ENOBUFS, "the socket has no room");
}

absl::Status Connection::Connect(const rdma_conn_param* param) {
  if (id_.state != State::kRouteResolved)
    return Error(EINVAL, "call rdma_resolve_route first, and this once");
  const absl::Status status = Offer(param);
  return status.ok() ? Dial() : status;
}

absl::Status Connection::Dial() {
  absl::Status status = Manager::Get().Watch(id_.socket.fd(), &id_);
  if (!status.ok()) return status;
  Enter(State::kDialing);
  status = id_.socket.StartDialing(CarrierOf(id_, id_.destination()));
  if (!status.ok()) OnFailure(status);
  return absl::OkStatus();
}

// At the thread's next tick, from a new socket on the same port.
bool Connection::DialLater() {
  if (id_.redials++ == kRedials) return false;
  id_.socket = {};
  auto socket =
      connect::Socket::Bind(CarrierOf(id_, id_.source()), id_.sharing);
  if (!socket.ok()) return false;
  id_.socket = *std::move(socket);
  Enter(State::kAwaitingListener);
  id_.deadline = SteadyClock().Now();
  return true;
}

absl::Status Connection::Accept(const rdma_conn_param* param) {
  if (id_.state != State::kRequested)
    return Error(EINVAL, "the id has no request to accept");
  absl::Status status = Offer(param);
  if (status.ok() && !id_.datagrams()) status = ConnectQp(id_);
  if (!status.ok()) return status;
  Enter(State::kAwaitingReady);
  status = Send(Type::kReply);
  if (id_.datagrams()) {
    Enter(State::kRefused);
    return status;
  }

  if (!status.ok()) OnFailure(status);
  return absl::OkStatus();
}

absl::Status Connection::Reject(const void* data, uint8_t size) {
  if (id_.state != State::kRequested && id_.state != State::kReplied)
    return Error(EINVAL, "the id has no request to reject");
  absl::Status status = SetData(id_.own, data, size);
  if (!status.ok()) return status;
  Send(Type::kReject).IgnoreError();
  Enter(State::kRefused);
  return status;
}

absl::Status Connection::Establish() {
  if (id_.state != State::kReplied)
    return Error(EINVAL, "the id has no response to confirm");
  id_.own.data_size = 0;
  Enter(State::kEstablished);
  Send(Type::kReady).IgnoreError();
  OnReady();
  return absl::OkStatus();
}

absl::Status Connection::Disconnect() {
  if (id_.state < State::kAwaitingReady && id_.state != State::kReplied)
    return Error(EINVAL, "the id is not connected");
  FailQp(id_);
  if (id_.state >= State::kDisconnected) return absl::OkStatus();
  Enter(State::kDisconnected);
  id_.Raise(RDMA_CM_EVENT_DISCONNECTED);
  return absl::OkStatus();
}

void Connection::OnReady() {
  if (id_.state == State::kListening) return AcceptSockets();
  if (const absl::Status status = Exchange(); !status.ok()) OnFailure(status);
}

void Connection::AcceptSockets() {
  Manager& manager = Manager::Get();
  absl::Status status;
  while (status.ok()) {
    auto socket = id_.socket.Accept();
    if (socket.ok() && !*socket) return;
    const absl::StatusOr<Id*> child =
        socket.ok() ? manager.MakeChild(id_) : socket.status();
    status = child.status();
    if (!status.ok()) break;
    (*child)->socket = **std::move(socket);
    Connection(**child).Enter(State::kAwaitingRequest);
    status = manager.Watch((*child)->socket.fd(), *child);
  }
  EnvironmentLogger().Log(LogLevel::kError, "rdma_listen: ", status.message());
  id_.deadline = kLongAgo;
}

absl::Status Connection::Exchange() {
  if (id_.state == State::kDialing) {
    absl::Status status = Send(Type::kRequest);
    if (!status.ok())
      return ErrnoOf(status) == EAGAIN ? absl::OkStatus() : status;
    Enter(State::kAwaitingReply);
  }
  // A hang-up is not looked for while the program has yet to fetch a request,
  // or to confirm a response.
  while (id_.state >= State::kAwaitingReply &&
         id_.state <= State::kEstablished && id_.state != State::kReplied &&
         (id_.state != State::kRequested || id_.listener == nullptr)) {
    const auto count = id_.socket.Receive(
        reinterpret_cast<uint8_t*>(&id_.arriving) + id_.arrived,
        sizeof(Message) - id_.arrived);
    if (!count.ok() || *count == 0) return count.status();
    id_.arrived = (id_.arrived + *count) % sizeof(Message);
    if (id_.arriving.magic != Message::kMagic)
      return Error(EPROTO, "the peer is not libmrc's rdma_cm");
    if (id_.arrived != 0) continue;
    if (absl::Status status = OnMessage(); !status.ok()) return status;
  }
  return absl::OkStatus();
}

absl::Status Connection::OnMessage() {
  const Type type = id_.arriving.type;
  const State state = id_.state;
  if (type == Type::kReady && state == State::kAwaitingReady) {
    Enter(State::kEstablished);
    id_.Raise(RDMA_CM_EVENT_ESTABLISHED);
    return absl::OkStatus();
  }
  const bool expected =
      type == Type::kReject
          ? state == State::kAwaitingReply || state == State::kAwaitingReady
          : (type == Type::kRequest && state == State::kAwaitingRequest) ||
                (type == Type::kReply && state == State::kAwaitingReply);
  if (!expected) return Error(EPROTO, "the peer spoke out of turn");
  id_.peer = id_.arriving;
  if (type == Type::kRequest) return OnRequest();
  SetPeerGid(id_, id_.peer.gid);
  if (type == Type::kReject) {
    Enter(State::kRefused);
    id_.Raise(Describe(
        id_.datagrams() ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_REJECTED,
        kByProgram));
  } else if (id_.datagrams()) {
    Enter(State::kRefused);
    id_.Raise(Describe(RDMA_CM_EVENT_ESTABLISHED));
  } else {
    Enter(State::kReplied);
    id_.Raise(Describe(RDMA_CM_EVENT_CONNECT_RESPONSE));
  }
  return absl::OkStatus();
}

absl::Status Connection::OnRequest() {
  if (absl::Status status = LocateChild(id_); !status.ok()) return status;
  SetPeerGid(id_, id_.peer.gid);
  id_.own.traffic_class = id_.peer.traffic_class;
  Enter(State::kRequested);
  std::unique_ptr<Event> event = Describe(RDMA_CM_EVENT_CONNECT_REQUEST);
  event->listen_id = id_.listener;
  id_.listener->Raise(std::move(event));
  return absl::OkStatus();
}

std::unique_ptr<Event> Connection::Describe(rdma_cm_event_type type,
                                            int status) const {
  auto event = std::make_unique<Event>(id_, type, status);
  const Message& peer = id_.peer;
  event->data = peer.data;
  const uint8_t size = PaddedSize(peer, id_.datagrams());
  if (id_.datagrams()) {
    event->param.ud = {event->data.data(), size, PeerOf(id_), ntohl(peer.qpn),
                       RDMA_UDP_QKEY};
  } else {
    // What the peer may start is what this end has to answer.
    event->param.conn = {event->data.data(),   size,
                         peer.initiator_depth, peer.responder_resources,
                         peer.flow_control,    peer.retry_count,
                         peer.rnr_retry_count, peer.srq,
                         ntohl(peer.qpn)};
  }
  return event;
}

void Connection::OnFailure(const absl::Status& cause) {
  const State state = id_.state;
  const int code = ErrnoOf(cause);
  if (state == State::kAwaitingRequest) return Manager::Get().Drop(id_);
  if (state == State::kDialing && code == ECONNREFUSED && DialLater()) return;
  if (state == State::kEstablished) {
    Enter(State::kDisconnected);
    return id_.Raise(RDMA_CM_EVENT_DISCONNECTED);
  }
  Enter(State::kRefused);
  if (code == EPROTO) {
    EnvironmentLogger().Log(LogLevel::kError, "rdma_connect: TCP's port ",
                            CarrierOf(id_, id_.destination()).port(), " at ",
                            id_.destination().address().ToString(), ": ",
                            cause.message());
  }
  const bool refused =
      code == ECONNREFUSED || code == ECONNRESET || code == EPIPE;
  if (!refused || id_.datagrams())
    return id_.Raise(RDMA_CM_EVENT_UNREACHABLE, -code);
  id_.Raise(RDMA_CM_EVENT_REJECTED,
            code == ECONNREFUSED ? kNoListener : kByProgram);
}

void Connection::OnDeadline() {
  id_.deadline = kNever;
  if (id_.state == State::kListening) return AcceptSockets();
  if (id_.state == State::kDisconnected)
    return id_.Raise(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  const absl::Status status = id_.state == State::kAwaitingListener
                                  ? Dial()
                                  : Error(ETIMEDOUT, "the peer did not answer");
  if (!status.ok()) OnFailure(status);
}

void Connection::OnFetched(Event& event) {
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) OnReady();
  if (event.event == RDMA_CM_EVENT_REJECTED) FailQp(id_);
  if (event.event != RDMA_CM_EVENT_CONNECT_RESPONSE || id_.qp == nullptr)
    return;
  absl::Status status = ConnectQp(id_);
  if (status.ok()) status = Establish();
  event.event =
      status.ok() ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_ERROR;
  event.status = -ErrnoOf(status);
  if (!status.ok()) Reject(nullptr, 0).IgnoreError();
}

}  // namespace mrc::cm
