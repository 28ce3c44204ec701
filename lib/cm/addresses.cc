#include "cm/addresses.h"

#include <algorithm>
#include <random>

#include "api/entry_point.h"
#include "api/verbs_objects.h"
#include "cm/manager.h"
#include "cm/proxy.h"

namespace mrc::cm {
namespace {

using State = Id::State;

bool IsWildcard(const SocketAddress& address) {
  return address.any.sa_family == AF_INET
             ? address.v4.sin_addr.s_addr == INADDR_ANY
             : address.address() == IpAddress();
}

absl::StatusOr<SocketAddress> Checked(const sockaddr* address) {
  const SocketAddress own = SocketAddress::From(address);
  if (own.any.sa_family != AF_UNSPEC) return own;
  return address == nullptr
             ? Error(EINVAL, "the address is NULL")
             : Error(EAFNOSUPPORT, "the address must be of IPv4 or IPv6");
}

void Store(const SocketAddress& address, sockaddr_storage& to) {
  to = {};
  std::memcpy(&to, &address, address.size());
}

SocketAddress WithPort(SocketAddress address, uint16_t port) {
  address.v4.sin_port = htons(port);
  return address;
}

// The GID is the id's address if the device has that, or else its first of the
// same IP version as `like`.
void Adopt(Id& id, ibv_context* context, const IpAddress& like) {
  const Device& device = api::Ours(context)->device();
  const std::vector<IpAddress> gids = device.Gids();
  auto gid = std::ranges::find(gids, id.source().address());
  if (gid == gids.end() || gid->is_v4() != like.is_v4()) {
    gid = std::ranges::find_if(gids, [&](const IpAddress& one) {
      return one != IpAddress() && one.is_v4() == like.is_v4() &&
             !one.is_ipv6_link_local();
    });
  }
  if (gid == gids.end()) gid = gids.begin();
  id.verbs = context;
  id.pd = Manager::Get().devices.DefaultDomain(context);
  id.port_num = 1;
  id.gid_index = gid - gids.begin();
  id.own.gid = *gid;
  id.own.mtu = api::LargestMtu(device);
  id.own.first_psn = htonl(std::random_device()() & Psn::kMask);
  id.route.addr.addr.ibaddr.sgid = id.path.sgid =
      std::bit_cast<ibv_gid>(gid->bytes);
  id.route.addr.addr.ibaddr.pkey = id.path.pkey = UINT16_MAX;
  id.path.mtu = id.own.mtu;
  id.path.numb_path = id.path.reversible = 1;
  id.path.hop_limit = 64;
}

// Ours if one has the address; or else another provider's if one has it; or
// else our first, for which TCP need only reach the host. Null if the id has
// become a proxy.
absl::StatusOr<ibv_context*> ChooseDevice(Id& id,
                                          const SocketAddress& address) {
  Devices& devices = Manager::Get().devices;
  auto context = devices.Find(address.address());
  if (!context.ok() || *context != nullptr) return context;
  DropProxy(id);
  if (BindProxy(id, address) && id.real->verbs != nullptr) {
    id.socket = {};
    Mirror(id);
    return nullptr;
  }
  DropProxy(id);
  return devices.OpenFirst();
}

}  // namespace

SocketAddress CarrierOf(const Id& id, SocketAddress address) {
  return WithPort(address, OtherPort(address.port(), id.datagrams()));
}

absl::StatusOr<SocketAddress> SourceFor(SocketAddress destination) {
  destination = WithPort(destination, 9);
  const Descriptor asker(
      socket(destination.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  SocketAddress source{};
  socklen_t size = sizeof source;
  // This sends nothing.
  if (!asker.valid() ||
      ::connect(asker.get(), &destination.any, destination.size()) != 0 ||
      getsockname(asker.get(), &source.any, &size) != 0) {
    return SystemError("no route to " + destination.address().ToString());
  }
  return WithPort(source, 0);
}

void SetPeerGid(Id& id, const IpAddress& gid) {
  id.route.addr.addr.ibaddr.dgid = id.path.dgid =
      std::bit_cast<ibv_gid>(gid.bytes);
  id.route.path_rec = &id.path;
  id.route.num_paths = 1;
}

namespace {

// libfabric binds localhost's port 0 to ask for any address, and if that gives
// a device, it tells its peers to call localhost.
bool IsProbe(const SocketAddress& address) {
  const std::string text = address.address().ToString();
  return address.port() == 0 && (text == "127.0.0.1" || text == "::1");
}

absl::Status Bind(Id& id, const sockaddr* address, bool needs_device) {
  absl::StatusOr<SocketAddress> own = Checked(address);
  if (!own.ok()) return own.status();
  if (id.state != State::kIdle) return Error(EINVAL, "the id is bound already");
  absl::StatusOr<ibv_context*> context = nullptr;
  if (IsProbe(*own) && !needs_device) {
    context = Manager::Get().devices.Find(own->address());
  } else if (!IsWildcard(*own)) {
    context = ChooseDevice(id, *own);
  }
  if (!context.ok() || id.is_proxy()) return context.status();
  const SocketAddress carrier = CarrierOf(id, *own);
  auto socket = connect::Socket::Bind(carrier, id.sharing);
  if (!socket.ok()) {
    const int code = ErrnoOf(socket.status());
    const absl::Status status =
        Error(code, "cannot bind ", own->address().ToString(), " port ",
              own->port(), ", which TCP's port ", carrier.port(),
              " carries: ", std::strerror(code));
    // With no port, it is a program that tries each of the host's addresses.
    return own->port() == 0 ? api::Unlogged(status) : status;
  }
  id.socket = *std::move(socket);
  id.state = State::kBound;
  Store(CarrierOf(id, id.socket.LocalAddress()), id.route.addr.src_storage);
  if (*context != nullptr) Adopt(id, *context, own->address());
  return absl::OkStatus();
}

}  // namespace

absl::Status BindAddress(Id& id, const sockaddr* address) {
  return Bind(id, address, false);
}

absl::Status ResolveAddress(Id& id, const sockaddr* source,
                            const sockaddr* destination) {
  absl::StatusOr<SocketAddress> peer = Checked(destination);
  if (!peer.ok()) return peer.status();
  if (id.state > State::kBound)
    return Error(EINVAL, "the id has been resolved already, or listens");
  const absl::StatusOr<SocketAddress> routed = SourceFor(*peer);
  if (!routed.ok()) {
    id.Raise(RDMA_CM_EVENT_ADDR_ERROR, -ErrnoOf(routed.status()));
    return absl::OkStatus();
  }
  if (IsWildcard(*peer)) peer = WithPort(*routed, peer->port());
  SocketAddress own =
      id.state == State::kBound ? id.source() : SocketAddress::From(source);
  if (IsWildcard(own)) own = WithPort(*routed, own.port());
  if (own.any.sa_family != peer->any.sa_family)
    return Error(EINVAL, "the source and the destination differ in IP version");
  if (id.verbs == nullptr) {
    id.socket = {};
    id.state = State::kIdle;
    if (absl::Status status = Bind(id, &own.any, true); !status.ok())
      return status;
  }
  if (id.is_proxy()) return ResolveProxy(id, *peer);
  Store(*peer, id.route.addr.dst_storage);
  id.state = State::kAddressResolved;
  id.Raise(RDMA_CM_EVENT_ADDR_RESOLVED);
  return absl::OkStatus();
}

absl::Status ResolveRoute(Id& id) {
  if (id.state != State::kAddressResolved)
    return Error(EINVAL, "call rdma_resolve_addr first, and this once");
  // Until the peer says, this is the best guess.
  SetPeerGid(id, id.destination().address());
  id.state = State::kRouteResolved;
  id.Raise(RDMA_CM_EVENT_ROUTE_RESOLVED);
  return absl::OkStatus();
}

absl::Status Listen(Id& id) {
  const sockaddr any{AF_INET, {}};
  absl::Status status =
      id.state == State::kIdle ? BindAddress(id, &any) : absl::OkStatus();
  if (!status.ok() || id.state == State::kListening) return status;
  if (id.state != State::kBound)
    return Error(EINVAL, "the id is being used to connect");
  status = id.socket.StartListening();
  if (status.ok()) status = Manager::Get().Watch(id.socket.fd(), &id);
  if (!status.ok()) return status;
  id.state = State::kListening;
  if (IsWildcard(id.source()) && BindProxy(id, id.source())) ListenProxy(id);
  return status;
}

absl::Status LocateChild(Id& id) {
  // A listener of IPv6 sees an IPv4 address in its mapped form.
  const auto plain = [&](const SocketAddress& address) {
    return CarrierOf(
        id, SocketAddress::Of(address.address(), address.port(),
                              static_cast<int>(address.v6.sin6_scope_id)));
  };
  Store(plain(id.socket.LocalAddress()), id.route.addr.src_storage);
  Store(plain(id.socket.PeerAddress()), id.route.addr.dst_storage);
  Devices& devices = Manager::Get().devices;
  absl::StatusOr<ibv_context*> context = id.listener->verbs;
  if (*context == nullptr) context = devices.Find(id.source().address());
  if (context.ok() && *context == nullptr) context = devices.OpenFirst();
  if (context.ok()) Adopt(id, *context, id.peer.gid);
  return context.status();
}

}  // namespace mrc::cm
