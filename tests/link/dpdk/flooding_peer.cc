// flooding_peer CONFIG_FILE: floods that device until it is killed.

#include <sys/prctl.h>

#include <csignal>

#include "config/config_file.h"
#include "link/dpdk/flood.h"
#include "link/dpdk_loader.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  mrc::Environment environment;
  environment.config_path = argv[1];
  const auto host =
      mrc::LoadAndAttachDpdk(mrc::LoadDevices(environment).value().front(), {})
          .value();
  for (;;) mrc::test::Flood(*host);
}
