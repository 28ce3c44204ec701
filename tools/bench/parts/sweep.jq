include "report";

# The least share that any size has of the size before it.
def worst_step: [.[1:], .[:-1]] | transpose | map(.[0] / .[1]) | min;

groups([.link, .program])
| map((.[0] | {link, program}) + {bytes: map(.bytes | tonumber), gbps: map(.gbps)})
| {figures: {sweep: .},
   caption: ["Gb/s by the bytes in a message, from one short run each. Both ways is their sum."],
   table: ([["", ""] + (.[0].bytes | map(tostring))]
     + map([.link, .program] + (.gbps | map(fixed(2))))),
   targets: map("\(.program) on \(.link)" as $name | .gbps | worst_step
     | target("\($name) keeps 70% of its rate at each larger size"; . >= 0.7; percent(0)))}
