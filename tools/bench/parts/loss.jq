include "report";

def kept($kind; $of): if .[$kind] then .[$kind] / .[$of] else null end;

def keeps(share; $loss):
  "\(.program) keeps 85% of its rate, offloads \(.offloads), \($loss)" as $name
  | share | values | target($name; . >= 0.85; percent(1));

def row($way; $name; $what):
  select(.["\($way)_loss_gbps"])
  | [.program, .offloads, $name, $what,
     (.clean_gbps, .["\($way)_no_loss_gbps", "\($way)_loss_gbps"] | gbps),
     (.["\($way)_like_share", "\($way)_loss_share"] | percent(0))];

check_loss(.kind == ("network_loss", "fault_loss"))
| groups([.offloads, .program])
| map((.[0] | {program, offloads})
      + (groups(.kind) | map({key: "\(.[0].kind)_gbps", value: map(.gbps)})
         | from_entries | medians)
      | .dropped = if .offloads == "on" and .program != "packet"
                   then "bursts" else "packets" end
      | .network_loss_share = kept("network_loss_gbps"; "clean_gbps")
      | .network_like_share = kept("network_loss_gbps"; "network_no_loss_gbps")
      | .fault_loss_share = kept("fault_loss_gbps"; "clean_gbps")
      | .fault_like_share = kept("fault_loss_gbps"; "fault_no_loss_gbps"))
| {figures: {loss: .},
   caption: [
     "1% loss each way on 8 veth pairs, MTU 9000. Median of \($rounds) x \($seconds) s. nftables drops",
     "what crosses a veth as one: a packet, or a burst. --fault drops packets.",
     "The target is against the clean rate. At 0%, the rule or --fault shows its own cost."],
   table: ([["", "offloads", "dropped by", "what", "clean", "at 0%", "at 1%", "of 0%", "of clean"]]
     + map(row("network"; "nftables"; .dropped), row("fault"; "--fault"; "packets"))),
   targets: map(select(.program == ("packet", "udp"))
     | keeps(.network_loss_share; "nftables"), keeps(.fault_loss_share; "--fault"))}
