include "report";

def ns: fixed(0) + " ns";

. as $runs
| ["sender", "receiver"] | map(. as $side | {key: ., value: (
    $runs | groups(.kind) | map({key: "\(.[0].kind)_ns", value: map(.["\($side)_ns"])})
    | from_entries | medians | .payload_gbps = 4096 * 8 / .payload_ns)})
| {figures: {protocol: from_entries},
   caption: [
     "Two engines on one core, joined in its cache: the time for a packet of 4096 bytes.",
     "Median of \($rounds). With no payload, only the headers are copied and summed."],
   table: ([["end", "no payload", "payload", "rate"]]
     + map([.key] + (.value | [(.no_payload_ns, .payload_ns | ns), (.payload_gbps | gbps)]))),
   targets: map(.key as $side | .value.no_payload_ns
     | target("the \($side)'s protocol takes under 100 ns"; . < 100; ns))}
