include "report";

def setting: "MTU \(.mtu), offloads \(.offloads)";

# Far above its limit, a rate says only that the limit was measured badly.
def of_bare_loop($link):
  setting as $setting | select(has("\($link)_gbps"))
  | .["\($link)_gbps"] / .["\($link)_bare_loop_gbps"]
  | target("\($link) reaches 85% of its bare loop, \($setting)";
           . >= 0.85 and . <= 1.15;
           percent(1) + if . > 1.15 then ", so the machine was busy" else "" end);

def over_ucx:
  setting as $setting | select(.udp_gbps) | .udp_gbps / .ucx_gbps
  | target("udp is twice as fast as untuned UCX, \($setting)"; . >= 2; fixed(2) + " times");

def beside_tcp:
  setting as $setting | select(.udp_gbps and .tcp_gbps)
  | (.udp_gbps / ([.tcp_gbps, .tcp_bbr_gbps] | max)
     | target("udp reaches 70% of the faster TCP, \($setting)"; . >= 0.7; percent(0))),
    (.udp_gbps / .mptcp_gbps
     | target("udp is twice as fast as MPTCP, \($setting)"; . >= 2; fixed(2) + " times"));

groups([.mtu, .offloads])
| map((.[0] | {mtu: (.mtu | tonumber), offloads})
      + {least_mptcp_subflows: (map(.subflows | values) | min)}
      + (groups(.program)
         | map({key: "\(.[0].program)_gbps", value: map(.gbps)})
         | from_entries | medians))
| . as $settings
| {figures: {rate: .},
   caption: [
     "Virtual links: 8 veth pairs. Median of \($rounds) x \($seconds) s, 1 MiB messages. UCX and TCP",
     "use one pair. Every TCP but one has cubic.",
     "Tuned UCX has segments of 256 KiB. MPTCP had at least \(map(.least_mptcp_subflows) | min) subflows."],
   table: ([[""] + map("MTU \(.mtu)"), ["offloads"] + map(.offloads)]
     + [.[0].runs | keys_unsorted[] as $key
        | [$key | rtrimstr("_gbps") | gsub("_"; " ")]
          + ($settings | map(.[$key] | gbps))]),
   targets: map(of_bare_loop("packet", "udp"), over_ucx, beside_tcp)}
