include "report";

def share($operation):
  .link as $link | .["\($operation)_gbps"] / .write_gbps
  | target("\($operation) reaches 90% of write on \($link)"; . >= 0.9; percent(1));

groups(.link)
| map((.[0] | {link})
      + (groups(.operation) | map({key: "\(.[0].operation)_gbps", value: map(.gbps)})
         | from_entries | medians))
| {figures: {messages: .},
   caption: ["ib_write_bw, ib_read_bw and ib_send_bw at 1 MiB, under mrc_run. Median of \($rounds)."],
   table: ([["link", "write", "read", "send"]]
     + map([.link, (.write_gbps, .read_gbps, .send_gbps | gbps)])),
   targets: map(share("read", "send"))}
