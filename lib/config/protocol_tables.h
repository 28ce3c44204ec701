// Reads the tables of a device that every link shares.

#ifndef MRC_CONFIG_PROTOCOL_TABLES_H_
#define MRC_CONFIG_PROTOCOL_TABLES_H_

#include "config/config_table.h"
#include "transport/settings.h"

namespace mrc {

void ReadFabric(ConfigTable table, int max_t1_per_plane,
                fabric::AddressPlan& plan);
void ReadDscp(ConfigTable table, wire::DscpMap& dscp);
void ReadSpec(ConfigTable table, TransportSettings& settings);

}  // namespace mrc

#endif  // MRC_CONFIG_PROTOCOL_TABLES_H_
