include "report";

def mpps: if . then fixed(2) + " Mpps" else "-" end;
def us: if . then fixed(1) + " us" else "-" end;
def singly($api):
  .link as $link | select(has("\($api)_1")) | .["\($api)_1"] / .["\($api)_64"]
  | target("single posts reach 80% of chains, by \($api) on \($link)"; . >= 0.8; percent(0));
def beside_ucx:
  select(.ucx)
  | (.mrc_1 / .ucx | target("single posts on udp are 5 times UCX's"; . >= 5; fixed(1) + " times")),
    (.latency / .ucx_latency | target("udp's latency is no more than UCX's"; . <= 1; fixed(2) + " times"));

groups(.link)
| map((.[0] | {link})
      + (groups(.kind)
         | map({key: .[0].kind,
                value: map(if .kind | endswith("latency") then .us else .gbps * 1000 / 64 end)})
         | from_entries | medians))
| {figures: {posts: .},
   caption: [
     "Writes of 8 bytes, posted singly and in chains of 64, by mrc_perf and by ib_write_bw. Median of",
     "\($rounds). UCX is over TCP: the rate of its puts, and the latency of its tags, which is its best."],
   table: ([["link", "mrc.h", "chained", "verbs", "chained", "UCX", "latency", "UCX's"]]
     + map([.link, (.mrc_1, .mrc_64, .verbs_1, .verbs_64, .ucx | mpps), (.latency, .ucx_latency | us)])),
   targets: map(singly("mrc", "verbs"), beside_ucx)}
