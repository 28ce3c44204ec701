# shellcheck shell=bash disable=SC2154  # The other files set the variables.
# The distance between the two ends' CPUs: the nanoseconds that a cache line
# takes to cross. A hypervisor may move them to cores that share no cache, which
# can cut a rate to a third. Runs compare only at one distance.

core_distance=$folder/tests/bench/core_distance
distance_patience=600

# Sets `distance_now`.
measure_distance() {
  need "$core_distance"
  distance_now=$("$core_distance" "${cpus[0]}" "${cpus[1]}") ||
    fail "could not measure the distance between CPUs ${cpus[0]} and ${cpus[1]}."
}

# alike NS NS
alike() { (($1 < 2 * $2 && $2 < 2 * $1)); }

at_wanted_distance() {
  measure_distance
  [[ -z $distance ]] || alike "$distance_now" "$distance"
}

# steadily COMMAND...: one run. With --distance, the command is repeated until
# it begins and ends at about that distance.
steadily() {
  local before said=false deadline=$((SECONDS + distance_patience))
  while ((SECONDS < deadline)); do
    if ! at_wanted_distance; then
      if ! $said; then
        show_progress ''
        echo "$part: waiting up to $distance_patience s for CPUs $distance ns apart;" \
          "they are $distance_now ns apart." >&2
        said=true
      fi
      sleep 0.2
      continue
    fi
    before=$distance_now
    "$@"
    at_wanted_distance || continue
    printf '%s\n' "$before" "$distance_now" >>"$scratch/distances"
    return
  done
  show_progress ''
  fail "for $distance_patience s the CPUs have not stayed $distance ns apart." \
    "They are now $distance_now ns apart. Try another --distance, or none."
}

# Adds the distances of a part's runs to its report, on standard input.
add_distances() {
  jq --arg part "$part" --slurpfile seen "$scratch/distances" '
    if $seen == [] then . else
      ($seen | {least: min, most: max, alike: (max < 2 * min)}) as $range
      | .distance_ns = {($part): $range}
      | .caption += ["The CPUs were \($range.least) to \($range.most) ns apart."
          + if $range.alike then ""
            else " THESE RUNS DO NOT COMPARE: choose one of these as --distance." end]
    end'
}
