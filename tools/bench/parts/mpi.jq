include "report";

def shown: if . < 1000 then fixed(1) + " us" else micros end;

[.[] | .sizes[] + {link, kind}]
| groups([.kind, .bytes])
| map((.[0] | {kind, bytes})
      + (groups(.link)
         | map({key: .[0].link,
                value: ({one_way_us: map(.one_way_us), all_reduce_us: map(.all_reduce_us)} | medians)})
         | from_entries))
| {figures: {mpi: .},
   caption: [
     "Open MPI on 2 ranks, between the veths: half a ping-pong, then an all-reduce. Median of",
     "\($rounds) means. Lossy is 1% dropped by nftables. MRC is the udp link under mrc_run. TCP is",
     "Open MPI's own transport, and UCX its TCP with segments of 256 KiB."],
   table: ([["", "bytes", "MRC", "TCP", "UCX", "MRC", "TCP", "UCX"]]
     + map([.kind, "\(.bytes)", ((.udp, .tcp, .ucx_tcp).one_way_us | shown),
            ((.udp, .tcp, .ucx_tcp).all_reduce_us | shown)])),
   targets: []}
