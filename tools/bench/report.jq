# What the parts share to summarise their runs and to show them.

def median:
  if length == 0 then null
  else sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2 end;

# Like group_by, but in the order in which the groups were run.
def groups(key):
  to_entries | group_by(.value | key) | sort_by(.[0].key) | map(map(.value));

# From {name: [figure, ...]}: the medians, and the figures as `runs`.
def medians: with_entries(select(.value != [])) | map_values(median) + {runs: .};

# From the runs of programs.sh's measure_fault_stalls.
def fault_stalls:
  {stall_us: map(select(.kind == "fault") | .fault_stall_us),
   no_fault_stall_us: map(select(.kind == "no_fault") | .fault_stall_us)};

def resent_share: (map(.retransmits) | add) / (map(.packets_sent) | add);

# Passes the runs on, unless one that `is_lossy` resent nothing.
def check_loss(is_lossy):
  if any(.[]; is_lossy and .retransmits == 0)
  then error("a run with loss resent nothing, so the loss did not reach it")
  else . end;

def fixed($digits):
  pow(10; $digits) as $scale | (. * $scale | round) as $signed
  | ($signed | fabs) as $whole
  | "\(if $signed < 0 then "-" else "" end)\($whole / $scale | floor)"
    + if $digits > 0 then "." + ("\($whole % $scale + $scale)" | .[1:])
      else "" end;

# Each of these shows null as a dash.
def gbps: if . then fixed(1) + " Gb/s" else "-" end;
def percent($digits): if . then (. * 100 | fixed($digits)) + "%" else "-" end;
def micros:
  if . == null then "-"
  elif . < 1000 then fixed(0) + " us"
  else (. / 1000 | fixed(1)) + " ms" end;

# The input is the figure. `met` and `text` are applied to it. To jq, null is
# less than any number.
def target($name; met; text):
  {$name, value: ., shown: text, met: (. != null and met)};

def stall_target($link):
  target("\($link) stalls for under 5 ms"; . < 5000; micros);

def table:
  (transpose | map(map(length) | max)) as $widths
  | .[] | [., $widths] | transpose
  | map((" " * (.[1] - (.[0] | length)) // "") as $pad | [.[0], $pad])
  | [.[0] | add] + (.[1:] | map(reverse | add)) | join("  ");

# A part's report has `figures`, an object that is merged into the JSON output;
# `caption`, lines of text; `table`, rows of text, the heading first; `targets`.
def show:
  .caption[], "", (.table | table), "",
  (.targets[] | "\(if .met then "met:   " else "MISSED:" end) \(.name) (\(.shown))"),
  "";
