include "report";

def shown: if . < 1000 then fixed(1) + " us" else micros end;
def tcp($time): [.ucx_cubic[$time], .ucx_bbr[$time]] | min;
def speed($kind; $least):
  map(select(.kind == $kind) | tcp("one_way_us") / .udp.one_way_us) | min
  | target("a ping-pong of every size has \($least) times TCP's speed, \($kind)"; . >= $least;
           fixed(2) + " times at worst");

[.[] | .sizes[] + {link, kind}]
| groups([.kind, .bytes])
| map((.[0] | {kind, bytes})
      + (groups(.link)
         | map({key: .[0].link,
                value: ({one_way_us: map(.one_way_us), all_reduce_us: map(.all_reduce_us)} | medians)})
         | from_entries))
| {figures: {mpi: .},
   caption: [
     "Open MPI on 2 ranks, between the veths. Median of \($rounds) means. Lossy is 1% dropped by nftables.",
     "MRC is the udp link under mrc_run. TCP is UCX's, with segments of 256 KiB, and with the faster",
     "of cubic and BBR."],
   table: ([["", "bytes", "one way: MRC", "TCP", "all-reduce: MRC", "TCP"]]
     + map([.kind, "\(.bytes)",
            (.udp.one_way_us, tcp("one_way_us"), .udp.all_reduce_us, tcp("all_reduce_us") | shown)])),
   targets: [speed("clean"; 1), speed("lossy"; 2)]}
