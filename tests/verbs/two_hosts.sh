# shellcheck shell=bash disable=SC2154  # sandbox.sh sets `scratch`.
# Two hosts, 10.2.0.1 and 10.2.0.2, each with namespaces of its own. Veths p0 to
# p7 join them too, as planes. Source this before anything has been done: the
# script starts again in a user namespace.

if [[ ! ${IN_NAMESPACES-} ]]; then
  sandbox=(unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc)
  if ! "${sandbox[@]}" ip link add type veth 2>/dev/null; then
    echo 'SKIPPED: it needs iproute2, user namespaces and veths'
    exit 77
  fi
  IN_NAMESPACES=1 exec "${sandbox[@]}" "$0" "$@"
fi

# make_hosts local|udp. Then `$on 10.2.0.N COMMAND` runs a shell command there,
# as ssh would.
make_hosts() {
  local n plane
  on=$scratch/on
  cat >"$on" <<EOF
#!/bin/bash
while [[ \$1 == -* ]]; do shift; done
[[ $1 == local ]] || export MRC_RUNTIME_DIR=$scratch/\$1 MRC_DEVICE=p0,p1,p2,p3,p4,p5,p6,p7
exec nsenter --target "\$(<"$scratch/\$1.pid")" --net --uts --mount --wd="\$PWD" bash -c "\${*:2}"
EOF
  chmod +x "$on"
  for n in 1 2; do
    # Programs look for interfaces in /sys. UCX warns if an address comes late.
    unshare --net --uts --mount bash -c "mount -t sysfs sysfs /sys && hostname host$n &&
      { echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad || true; } &&
      echo \$\$ >$scratch/new && mv $scratch/new $scratch/10.2.0.$n.pid && exec sleep infinity" &
    until [[ -s $scratch/10.2.0.$n.pid ]]; do
      kill -0 $! || skip 'it needs to mount sysfs'
      sleep 0.01
    done
  done
  for plane in control p{0..7}; do
    ip link add "$plane" mtu 9000 netns "$(<"$scratch/10.2.0.1.pid")" type veth \
      peer "$plane" mtu 9000 netns "$(<"$scratch/10.2.0.2.pid")"
  done
  for n in 1 2; do
    {
      echo "link set lo up
        address add 10.2.0.$n/24 dev control
        link set control up"
      for plane in {0..7}; do
        echo "address add 10.1.$plane.$n/24 dev p$plane
          link set p$plane up"
      done
    } | "$on" 10.2.0.$n ip -batch -
  done
  # The kernel takes up to a second to see the carriers, and then adds addresses.
  for n in 1 2; do
    while "$on" 10.2.0.$n ip -brief link show type veth | grep -v ' UP ' >/dev/null; do
      sleep 0.05
    done
  done
}
