#include "run/middleware.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace mrc {

void SteerMiddleware(std::string device) {
  // NCCL splits its list at commas, and takes prefixes.
  const std::string prefix = device.substr(0, device.find(','));
  // So does UCX, which takes patterns.
  std::ranges::replace(device, ',', '?');
  const std::pair<const char*, std::string> settings[] = {
      // Any one port sprays over all the planes.
      {"UCX_NET_DEVICES", device + ":1"},
      {"NCCL_IB_HCA", prefix + ":1"},
      {"UCX_TLS", "^sm,tcp"},
      // Debian turns Open MPI's use of UCX off, and it admits only NVIDIA's
      // devices.
      {"OMPI_MCA_pml", "ucx"},
      {"OMPI_MCA_osc", "ucx"},
      {"OMPI_MCA_opal_common_ucx_tls", "any"},
      {"OMPI_MCA_opal_common_ucx_devices", "any"},
      // MPICH has shared memory of its own.
      {"MPIR_CVAR_NOLOCAL", "1"},
  };
  for (const auto& [name, value] : settings) setenv(name, value.c_str(), 0);
}

}  // namespace mrc
