// What a device says of itself, its ports, its GIDs and its partition.

#include "verbs/queries.h"

#include <endian.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <vector>

#include "api/entry_point.h"
#include "api/forward.h"
#include "api/verbs_objects.h"
#include "message/protocol.h"
#include "verbs/cq.h"
#include "verbs/lids.h"
#include "wire/headers.h"

#undef ibv_query_port

namespace mrc::verbs {
namespace {

using api::ErrnoOnFailure;
using api::IsForeign;
using api::MinusOneOnFailure;

// "MRC". perftest picks its code path by this, so no real device may have it.
constexpr uint32_t kPartId = 0x4D5243;
// A locally administered OUI, which no maker is given.
constexpr uint32_t kVendorId = 0x024D52;
constexpr uint16_t kDefaultPkey = 0xFFFF;
constexpr uint8_t kPhysicalDisabled = 3;
constexpr uint8_t kPhysicalLinkUp = 5;
// Of libibverbs's private enum ibv_gid_type_sysfs.
constexpr int kSysfsRoceV2 = 1;

// Fields that only the caller's version has are zero.
template <typename Struct>
void CopyOut(const Struct& value, void* out, size_t size) {
  std::memset(out, 0, size);
  std::memcpy(out, &value, std::min(size, sizeof value));
}

ibv_device_attr DeviceAttributes(const api::VerbsContext& context) {
  const Device& device = context.device();
  ibv_device_attr attr{};
  std::snprintf(attr.fw_ver, sizeof attr.fw_ver, "%s", MRC_VERSION);
  attr.node_guid = htobe64(api::DeviceGuid(*context.context.device));
  attr.sys_image_guid = attr.node_guid;
  attr.max_mr_size = UINT64_MAX;
  attr.page_size_cap = ~static_cast<uint64_t>(getpagesize() - 1);
  attr.vendor_id = kVendorId;
  attr.vendor_part_id = kPartId;
  attr.max_qp = Device::kMaxQpsPerEngine * device.config().engines;
  attr.max_qp_wr = kMaxQueueDepth;
  attr.device_cap_flags =
      IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT |
      IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SYS_IMAGE_GUID |
      IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW |
      IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS;
  attr.max_sge = attr.max_sge_rd = attr.max_srq_sge = kMaxSges;
  attr.max_cq = attr.max_mr = attr.max_pd = attr.max_ah = attr.max_srq =
      api::kUnlimited;
  attr.max_srq_wr = kMaxQueueDepth;
  attr.max_mw = message::Windows::kMost;
  attr.max_qp_rd_atom = attr.max_qp_init_rd_atom = message::kMaxFetches;
  attr.max_res_rd_atom = attr.max_qp_rd_atom * attr.max_qp;
  // They are the CPU's, but UCX uses atomics only if it finds this value.
  attr.atomic_cap = IBV_ATOMIC_HCA;
  attr.max_cqe = api::kMaxCqEntries;
  attr.max_pkeys = 1;
  attr.phys_port_cnt = device.info().planes;
  return attr;
}

// Verbs can name only InfiniBand's rates. Picks the highest that the link's
// estimate for one port reaches.
void SetRate(const LinkInfo& info, ibv_port_attr& attr) {
  struct Code {
    double gbps;
    uint8_t width;
    uint8_t speed;
  };
  static constexpr Code kCodes[] = {{2.5, 1, 1},  {5, 1, 2},    {10, 1, 4},
                                    {25, 1, 32},  {50, 1, 64},  {100, 2, 32},
                                    {200, 2, 64}, {400, 2, 128}};
  for (const Code& code : kCodes) {
    if (attr.active_width == 0 ||
        Rate::Gbps(code.gbps * info.planes) <= info.rate) {
      attr.active_width = code.width;
      attr.active_speed = code.speed;
    }
  }
}

ibv_port_attr PortAttributes(const Device& device, PlaneId plane) {
  const bool up = device.Carrier().contains(plane);
  ibv_port_attr attr{};
  attr.state = up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  attr.phys_state = up ? kPhysicalLinkUp : kPhysicalDisabled;
  attr.max_mtu = IBV_MTU_4096;
  attr.active_mtu = api::LargestMtu(device);
  attr.gid_tbl_len = static_cast<int>(device.Gids().size());
  attr.port_cap_flags = IBV_PORT_IP_BASED_GIDS | IBV_PORT_CM_SUP;
  attr.max_msg_sz = wire::kMaxMessageSize;
  attr.pkey_tbl_len = 1;
  attr.lid = LidOf(device);
  attr.max_vl_num = 1;
  attr.link_layer = IBV_LINK_LAYER_ETHERNET;
  attr.flags = IBV_QPF_GRH_REQUIRED;
  SetRate(device.info(), attr);
  return attr;
}

absl::Status CheckIndex(ibv_context* context, uint32_t port, int64_t index,
                        int count) {
  absl::Status status = api::CheckPort(Ours(context)->device(), port);
  if (!status.ok() || (index >= 0 && index < count)) return status;
  return Error(EINVAL, "index ", index, " is outside the table of ", count);
}

absl::Status CheckNoFlags(uint32_t flags) {
  return flags == 0 ? absl::OkStatus() : Error(EINVAL, "flags must be 0");
}

// Zero if the index has lost its address.
absl::StatusOr<IpAddress> GidAt(ibv_context* context, uint32_t port,
                                int64_t index) {
  const std::vector<IpAddress> gids = Ours(context)->device().Gids();
  absl::Status status =
      CheckIndex(context, port, index, static_cast<int>(gids.size()));
  if (!status.ok()) return status;
  return gids[index];
}

ibv_gid_entry GidEntry(const IpAddress& gid, uint32_t port, uint32_t index) {
  ibv_gid_entry entry{};
  std::ranges::copy(gid.bytes, entry.gid.raw);
  entry.gid_index = index;
  entry.port_num = port;
  entry.gid_type = IBV_GID_TYPE_ROCE_V2;
  return entry;
}

}  // namespace

int QueryDevice(ibv_context* context,
                const ibv_query_device_ex_input* /*input*/,
                ibv_device_attr_ex* attr, size_t size) {
  return ErrnoOnFailure(
      "ibv_query_device", {{"context", Ours(context)}, {"attr", attr}}, [&] {
        ibv_device_attr_ex extended{};
        extended.orig_attr = DeviceAttributes(*Ours(context));
        extended.device_cap_flags_ex = extended.orig_attr.device_cap_flags;
        extended.phys_port_cnt_ex = extended.orig_attr.phys_port_cnt;
        constexpr uint32_t kMessages = IBV_ODP_SUPPORT_SEND |
                                       IBV_ODP_SUPPORT_RECV |
                                       IBV_ODP_SUPPORT_SRQ_RECV;
        constexpr uint32_t kWrites = kMessages | IBV_ODP_SUPPORT_WRITE;
        extended.odp_caps = {
            IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
            {kWrites | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC, kWrites,
             kMessages}};
        CopyOut(extended, attr, size);
        return absl::OkStatus();
      });
}

int QueryPort(ibv_context* context, uint8_t port, ibv_port_attr* attr,
              size_t size) {
  return ErrnoOnFailure(
      "ibv_query_port", {{"context", Ours(context)}, {"port_attr", attr}}, [&] {
        const Device& device = Ours(context)->device();
        absl::Status status = api::CheckPort(device, port);
        if (status.ok()) {
          CopyOut(PortAttributes(device, PlaneId(port - 1)), attr, size);
        }
        return status;
      });
}

extern "C" {

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  if (IsForeign(context)) {
    return MRC_REAL(ibv_query_device)(context, device_attr);
  }
  return QueryDevice(context, nullptr,
                     reinterpret_cast<ibv_device_attr_ex*>(device_attr),
                     sizeof *device_attr);
}

// The exported function is given the struct as it was before port_cap_flags2.
int ibv_query_port(ibv_context* context, uint8_t port_num,
                   _compat_ibv_port_attr* port_attr) {
  if (IsForeign(context)) {
    return MRC_REAL(ibv_query_port)(context, port_num, port_attr);
  }
  return QueryPort(context, port_num,
                   reinterpret_cast<ibv_port_attr*>(port_attr),
                   offsetof(ibv_port_attr, port_cap_flags2));
}

int ibv_query_gid(ibv_context* context, uint8_t port_num, int index,
                  ibv_gid* gid) {
  if (IsForeign(context)) {
    return MRC_REAL(ibv_query_gid)(context, port_num, index, gid);
  }
  return MinusOneOnFailure(__func__, {{"context", Ours(context)}, {"gid", gid}},
                           [&] {
                             const auto found = GidAt(context, port_num, index);
                             if (found.ok())
                               *gid = GidEntry(*found, port_num, index).gid;
                             return found.status();
                           });
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port_num,
                      uint32_t gid_index, ibv_gid_entry* entry, uint32_t flags,
                      size_t entry_size) {
  if (IsForeign(context)) {
    return MRC_REAL(_ibv_query_gid_ex)(context, port_num, gid_index, entry,
                                       flags, entry_size);
  }
  return ErrnoOnFailure(
      "ibv_query_gid_ex", {{"context", Ours(context)}, {"entry", entry}}, [&] {
        const auto gid = GidAt(context, port_num, gid_index);
        absl::Status status = gid.status();
        status.Update(CheckNoFlags(flags));
        if (!status.ok()) return status;
        if (*gid == IpAddress{}) {
          return Error(ENODATA, "index ", gid_index, " has lost its address");
        }
        CopyOut(GidEntry(*gid, port_num, gid_index), entry, entry_size);
        return status;
      });
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries,
                             size_t max_entries, uint32_t flags,
                             size_t entry_size) {
  if (IsForeign(context)) {
    return MRC_REAL(_ibv_query_gid_table)(context, entries, max_entries, flags,
                                          entry_size);
  }
  uint32_t count = 0;
  const int error = ErrnoOnFailure(
      "ibv_query_gid_table", {{"context", Ours(context)}, {"entries", entries}},
      [&] {
        const Device& device = Ours(context)->device();
        const std::vector<IpAddress> gids = device.Gids();
        std::vector<ibv_gid_entry> table;
        for (int port = 1; port <= device.info().planes; ++port) {
          for (uint32_t i = 0; i < gids.size(); ++i) {
            if (gids[i] == IpAddress{}) continue;
            table.push_back(GidEntry(gids[i], port, i));
          }
        }
        count = static_cast<uint32_t>(table.size());
        if (max_entries < count) {
          return Error(EINVAL, "the table has ", count, " entries");
        }
        absl::Status status = CheckNoFlags(flags);
        for (uint32_t i = 0; i < count && status.ok(); ++i) {
          CopyOut(table[i], reinterpret_cast<char*>(entries) + i * entry_size,
                  entry_size);
        }
        return status;
      });
  return error == 0 ? ssize_t{count} : -error;
}

// Private to rdma-core, whose ibv_devinfo calls it.
int ibv_query_gid_type(ibv_context* context, uint8_t port_num,
                       unsigned int index, int* type) {
  if (IsForeign(context)) {
    return MRC_REAL(ibv_query_gid_type)(context, port_num, index, type);
  }
  return MinusOneOnFailure(__func__,
                           {{"context", Ours(context)}, {"type", type}}, [&] {
                             *type = kSysfsRoceV2;
                             return GidAt(context, port_num, index).status();
                           });
}

// In units of 100 Mb/s, or a byte in 80 ns. The installed libibverbs may be too
// old to have it.
int ibv_query_port_speed(ibv_context* context, uint32_t port_num,
                         uint64_t* port_speed) {
  if (IsForeign(context)) {
    const auto real = MRC_REAL(ibv_query_port_speed);
    return real != nullptr ? real(context, port_num, port_speed) : EOPNOTSUPP;
  }
  return api::ErrnoOnFailure(
      __func__, {{"context", Ours(context)}, {"port_speed", port_speed}}, [&] {
        const Device& device = Ours(context)->device();
        *port_speed = static_cast<uint64_t>(device.info().rate.BytesIn(80ns) /
                                            device.info().planes);
        return api::CheckPort(device, port_num);
      });
}

int ibv_query_pkey(ibv_context* context, uint8_t port_num, int index,
                   __be16* pkey) {
  if (IsForeign(context)) {
    return MRC_REAL(ibv_query_pkey)(context, port_num, index, pkey);
  }
  return MinusOneOnFailure(__func__,
                           {{"context", Ours(context)}, {"pkey", pkey}}, [&] {
                             *pkey = htobe16(kDefaultPkey);
                             return CheckIndex(context, port_num, index, 1);
                           });
}

int ibv_get_pkey_index(ibv_context* context, uint8_t port_num, __be16 pkey) {
  if (IsForeign(context)) {
    return MRC_REAL(ibv_get_pkey_index)(context, port_num, pkey);
  }
  return MinusOneOnFailure(__func__, {{"context", Ours(context)}}, [&] {
    return be16toh(pkey) == kDefaultPkey
               ? api::CheckPort(Ours(context)->device(), port_num)
               : Error(ENOENT, "the only partition key is 0xffff");
  });
}

}  // extern "C"
}  // namespace mrc::verbs
