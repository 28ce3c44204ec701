// Reads the tables of a scenario. A result holds only if the table's status is
// still OK.

#ifndef MRC_SIM_PROGRAM_SCENARIO_TABLES_H_
#define MRC_SIM_PROGRAM_SCENARIO_TABLES_H_

#include <optional>

#include "config/config_table.h"
#include "sim/program/scenario.h"

namespace mrc::sim {

std::optional<Duration> ReadTime(ConfigTable& table, const char* key);

// These two change only what the table mentions.
void ReadFabric(ConfigTable table, Config& config);
void ReadLimits(ConfigTable table, Figures& limits);

Traffic ReadTraffic(ConfigTable& table, int hosts);

}  // namespace mrc::sim

#endif  // MRC_SIM_PROGRAM_SCENARIO_TABLES_H_
