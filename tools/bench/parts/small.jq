include "report";

def mpps($kind): map(select(.kind == $kind) | .gbps | values | . * 1000 / 64);
def us($kind): map(select(.kind == $kind) | .us | values);
def show_us: fixed(2) + " us";

groups(.link) | map({key: .[0].link, value: (
  {bare_loop_mpps: mpps("bare_loop"), mrc_perf_mpps: mpps("mrc_perf"),
   bare_loop_us: us("bare_loop"), mrc_perf_us: us("mrc_perf")}
  | medians
  | .ratio = .mrc_perf_mpps / .bare_loop_mpps
  | .added_us = .mrc_perf_us - .bare_loop_us)})
| {figures: {small: from_entries},
   caption: [
     "Writes of 8 bytes on virtual links in shared memory. Median of \($rounds) x \($seconds) s.",
     "Latency is half a round trip, with each end polling its completion queue."],
   table: ([["link", "bare loop", "mrc_perf", "ratio", "bare loop", "mrc_perf"]]
     + map([.key] + (.value | [
         (.bare_loop_mpps, .mrc_perf_mpps | fixed(2) + " Mpps"), (.ratio | percent(0)),
         (.bare_loop_us, .mrc_perf_us | show_us)]))),
   targets: map(.key as $link | .value
     | (.ratio | target("\($link) has 70% of its bare loop's packet rate"; . >= 0.7; percent(1))),
       (.added_us | target("\($link) is within 0.5 us of its bare loop"; . <= 0.5; show_us)))}
