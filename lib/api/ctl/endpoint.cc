// mrc_ctl.h: EV probes and port status updates.

#include <algorithm>
#include <climits>

#include "api/ctl/common.h"
#include "device/control_agent.h"
#include "policy/ev_values.h"

namespace mrc::api {
namespace {

absl::StatusOr<control::Probe> ToProbe(const mrc_ctl_ep_req& request,
                                       control::Probe::Kind kind, uint8_t dscp,
                                       const Device& device) {
  const auto mode = FromPublic(request.ev_fmt_mode);
  absl::Status status = mode.status();
  status.Update(CheckPort(device, request.req_ev.port));
  if (!status.ok()) return status;
  const IpAddress source = IpAddress::FromV6(request.sgid.raw);
  if (source != IpAddress{} && source != device.info().address) {
    return Error(EINVAL, "sgid is ", source.ToString(),
                 ", but the device's is ", device.info().address.ToString());
  }
  // The label asks a responder of ours to answer through the same T1.
  const TransportSettings& settings = device.config().transport;
  const int t1 =
      control::T1In(IpAddress::FromV6(request.req_ev.val), settings.plan);
  const PathId path{PlaneId(request.req_ev.port - 1),
                    static_cast<uint16_t>(std::max(t1, 0))};
  const bool is_status = kind == control::Probe::Kind::kPortStatus;
  return control::Probe{
      kind,
      *mode,
      dscp,
      is_status ? request.op.port_status_update.port_status : 0,
      IpAddress::FromV6(request.dgid.raw),
      control::ToWire(FromPublic(request.req_ev), *mode, path, settings)};
}

int Collect(const control::ProbeResults& results,
            std::span<const mrc_ctl_ep_req> requests,
            mrc_ctl_ep_rsp* responses) {
  int count = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    const control::ProbeResult& result = results[i];
    if (result.outcome != control::ProbeResult::Outcome::kAnswered) continue;
    responses[result.arrival_order] = {
        requests[i].req_id,
        static_cast<uint8_t>(result.arrival_port.index() + 1),
        static_cast<unsigned>(std::min<int64_t>(result.rtt.count(), UINT_MAX)),
        0};
    ++count;
  }
  return count;
}

}  // namespace

extern "C" int mrc_ctl_ep_batch_send_wait(mrc_context* context, uint8_t dscp,
                                          mrc_ctl_ep_op_type op,
                                          mrc_ctl_ep_req* requests, int count,
                                          uint32_t timeout_ns,
                                          mrc_ctl_ep_rsp* responses,
                                          int* response_count) {
  return MinusOneOnFailure(
      __func__,
      {{"context", context},
       {"responses", responses},
       {"response_count", response_count}},
      [&] {
        *response_count = 0;
        const Device& device = context->device();
        const auto batch =
            ArrayOf("requests", requests, count, control::kMaxEvs);
        absl::Status status = ControllerOf(device).status();
        status.Update(batch.status());
        status.Update(CheckRange("op", NumberIn(op), 0,
                                 MRC_CTL_EP_OP_PORT_STATUS_UPDATE));
        if (!status.ok() || count == 0) return status;

        const auto kind = op == MRC_CTL_EP_OP_EV_PROBE
                              ? control::Probe::Kind::kEvProbe
                              : control::Probe::Kind::kPortStatus;
        control::ProbePlan plan{.timeout = Duration(timeout_ns)};
        for (const mrc_ctl_ep_req& request : *batch) {
          const absl::StatusOr<control::Probe> probe =
              ToProbe(request, kind, dscp, device);
          if (!probe.ok()) return probe.status();
          plan.probes.push_back(*probe);
        }
        const absl::StatusOr<control::ProbeResults> results =
            device.agent().Probe(plan);
        if (!results.ok()) return results.status();
        *response_count = Collect(*results, *batch, responses);
        if (*response_count == count) return status;
        return Error(ETIMEDOUT, count - *response_count, " of ", count,
                     " requests were not answered");
      });
}

}  // namespace mrc::api
