include "report";

def runs($kind): map(select(.kind == $kind));

check_loss(.kind == "lossy")
| groups(.link) | map({key: .[0].link, value: (
  (runs("clean") | resent_share) as $resent
  | {bare_loop_gbps: (runs("bare") | map(.gbps)),
     mrc_perf_gbps: (runs("clean") | map(.gbps)),
     lossy_gbps: (runs("lossy") | map(.gbps))} + fault_stalls
  | medians
  | .ratio = .mrc_perf_gbps / .bare_loop_gbps
  | .lossy_ratio = .lossy_gbps / .mrc_perf_gbps
  | .resent_share = $resent)})
| {figures: from_entries,
   caption: [
     "Virtual links in shared memory. Rates: median of \($rounds) x \($seconds) s, 1 MiB messages.",
     "Stalls: median of \($stall_runs), 64 KiB messages, plane3:blackhole."],
   table: ([["link", "bare loop", "mrc_perf", "ratio", "resent", "1% loss", "stall", "no fault"]]
     + map([.key] + (.value | [
         (.bare_loop_gbps, .mrc_perf_gbps | gbps), (.ratio | percent(0)),
         (.resent_share | percent(3)), (.lossy_gbps | gbps),
         (.stall_us, .no_fault_stall_us | micros)]))),
   targets: map(.key as $link | .value
     | (.ratio | target("\($link) reaches 85% of its bare loop"; . >= 0.85; percent(1))),
       (select($link == "local") | .lossy_ratio
        | target("local keeps 90% of its rate with 1% loss"; . >= 0.9; percent(1))),
       (.stall_us | target("\($link) stalls for under 1 ms"; . < 1000; micros)))}
