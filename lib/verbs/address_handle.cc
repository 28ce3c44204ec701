#include "verbs/address_handle.h"

#include <algorithm>

#include "api/entry_point.h"
#include "api/forward.h"
#include "api/qp_attributes.h"
#include "verbs/lids.h"
#include "wire/bytes.h"

namespace mrc::verbs {
namespace {

using api::IsForeign;

absl::StatusOr<AddressHandle*> Create(api::ProtectionDomain& domain,
                                      ibv_ah_attr attr) {
  Device& device = domain.device();
  if (attr.is_global == 0) attr.grh = {};
  ResolveLid(device, attr);
  absl::Status status = api::CheckPort(device, attr.port_num);
  status.Update(api::CheckRoute(attr.grh, device));
  if (!status.ok()) return status;
  const IpAddress peer = IpAddress::FromV6(attr.grh.dgid.raw);
  const auto source = device.PrepareSource(attr.grh.sgid_index, peer);
  if (!source.ok()) return source.status();
  if (source->is_v4() != peer.is_v4())
    return Error(EINVAL, "peer ", peer.ToString(), " and this device, ",
                 source->ToString(), ", differ in IP version");
  return new AddressHandle(domain,
                           {*source, peer, {}, 0, attr.grh.traffic_class});
}

// The way back to whoever sent a datagram. An IPv4 header fills the second half
// of its GRH.
absl::Status Reverse(const Device& device, const ibv_grh& grh,
                     ibv_global_route& route) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(&grh);
  const bool v4 = bytes[0] >> 4 != 6;
  const IpAddress peer =
      v4 ? IpAddress::FromV4(bytes + 32) : IpAddress::FromV6(grh.sgid.raw);
  const IpAddress own =
      v4 ? IpAddress::FromV4(bytes + 36) : IpAddress::FromV6(grh.dgid.raw);
  const std::vector<IpAddress> gids = device.Gids();
  const auto found = std::ranges::find(gids, own);
  if (found == gids.end())
    return Error(EINVAL, "the GRH is addressed to ", own.ToString(),
                 ", which is no GID of this device");
  std::ranges::copy(peer.bytes, route.dgid.raw);
  route.sgid_index = found - gids.begin();
  route.hop_limit = UINT8_MAX;
  route.traffic_class = v4 ? bytes[21] : wire::Load16(bytes) >> 4;
  return absl::OkStatus();
}

}  // namespace

extern "C" {

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  if (IsForeign(pd)) return MRC_REAL(ibv_create_ah)(pd, attr);
  return api::NullOnFailure<AddressHandle>(
      __func__, {{"pd", api::Ours(pd)}, {"attr", attr}},
      [&] { return Create(*api::Ours(pd), *attr); });
}

int ibv_init_ah_from_wc(ibv_context* context, uint8_t port_num, ibv_wc* wc,
                        ibv_grh* grh, ibv_ah_attr* ah_attr) {
  if (IsForeign(context))
    return MRC_REAL(ibv_init_ah_from_wc)(context, port_num, wc, grh, ah_attr);
  return api::MinusOneOnFailure(
      __func__,
      {{"context", api::Ours(context)}, {"grh", grh}, {"ah_attr", ah_attr}},
      [&] {
        *ah_attr = {};
        ah_attr->is_global = 1;
        ah_attr->port_num = port_num;
        return Reverse(api::Ours(context)->device(), *grh, ah_attr->grh);
      });
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh,
                              uint8_t port_num) {
  if (IsForeign(pd))
    return MRC_REAL(ibv_create_ah_from_wc)(pd, wc, grh, port_num);
  ibv_ah_attr attr{};
  return ibv_init_ah_from_wc(pd != nullptr ? pd->context : nullptr, port_num,
                             wc, grh, &attr) == 0
             ? ibv_create_ah(pd, &attr)
             : nullptr;
}

int ibv_destroy_ah(ibv_ah* ah) {
  if (IsForeign(ah)) return MRC_REAL(ibv_destroy_ah)(ah);
  return api::ErrnoOnFailure(__func__, {}, [&] {
    return api::Destroy(static_cast<AddressHandle*>(ah));
  });
}

}  // extern "C"

}  // namespace mrc::verbs
