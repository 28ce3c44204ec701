// Reads the TOML file of profiles.

#ifndef MRC_CTL_PROFILE_FILE_H_
#define MRC_CTL_PROFILE_FILE_H_

#include <string>

#include "absl/status/status.h"
#include "config/device_config.h"
#include "policy/policy.h"

namespace mrc::ctl {

inline constexpr const char* kEvModeNames[] = {"auto", "explicit", "generated"};

inline constexpr std::pair<const char*, uint32_t CongestionTuning::*>
    kCcTimes[] = {
        {"adjust_period_threshold", &CongestionTuning::adjust_period_threshold},
        {"base_rtt", &CongestionTuning::base_rtt},
        {"qa_threshold", &CongestionTuning::qa_threshold},
        {"target_delay", &CongestionTuning::target_delay}};
inline constexpr std::pair<const char*, float CongestionTuning::*> kCcGains[] =
    {{"eta", &CongestionTuning::eta},
     {"fi", &CongestionTuning::fi},
     {"fi_scale", &CongestionTuning::fi_scale},
     {"gamma", &CongestionTuning::gamma},
     {"max_md_jump", &CongestionTuning::max_md_jump}};

// Puts the file's profiles in `policy`, online, in place of any with their ids.
// An error names the file and the line.
absl::Status ApplyProfileFile(const std::string& path,
                              const DeviceConfig& device,
                              control::Policy& policy);

// As the file writes an EV: PORT/VALUE.
std::string TextOf(const control::EvValue& value);

}  // namespace mrc::ctl

#endif  // MRC_CTL_PROFILE_FILE_H_
