#!/usr/bin/python3
"""Prints vectors.tsv. It shares nothing with the library's codec, so that each
is a check on the other."""

import ipaddress
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

Fields = dict[str, int]

# Each header's fields and their widths in bits. A dash is reserved.
STAMP = "tx_timestamp:16 tsr:1 -:11 ftype:4"
LAYOUTS = {
    "bth": "opcode:8 se:1 m:1 pad:2 tver:4 p_key:16 -:8 dqp:24 a:1 -:1 rtx:1 "
           "ts:1 -:4 psn:24",
    "meth": "rqmsn:16 msn:16",
    "tseth": STAMP,
    "reth": "va:64 r_key:32 dmalen:32",
    "immdt": "value:32",
    "aeth": "syndrome:8 msn:24",
    "seth": "-:9 m:2 -:3 pr:1 -:1 ack_psn_offset:16 entropy:32 spdcid:16 "
            "dpdcid:16 -:8 cack_psn:24 cc_type:4 cc_fl:4 mpr:8 sack_offset:16 "
            "sack_bitmap:64",
    "cc_state": "tx_timestamp:16 -:1 ooo_count:15 restore_cwnd:1 "
                "rcv_cwnd_pen:7 rcvd_bytes:24",
    "neth": "-:16 nack_reason:8 vendor_info:8 entropy:32 spdcid:16 dpdcid:16 "
            "-:8 nack_psn:24 cc_type:4 cc_fl:4 -:8 tx_timestamp:16",
    "peth": "-:24 vendor_info:8 probe_id:16 -:16 spdcid:16 dpdcid:16 " + STAMP,
    "erth": "-:14 op:2 -:8 vendor_info:8 port_status_mask:32 -:32 " + STAMP,
    "eeth": "-:12 op:2 -:210 tx_timestamp:16 -:48",
}

ENCAPSULATIONS = ["ipv6", "ipv4", "srv6-ipv6", "srv6-ipv4", "srh-ipv6",
                  "srh-ipv4"]
DATA, TRIMMED, CONTROL = 10, 44, 48  # DSCPs.
REQUESTER, RESPONDER, PSN = 0x0A0011, 0x0B0022, 0xFFFFFE
SOURCE_PORT, FLOW_LABEL = 0xC123, 0x4567
PATH = ipaddress.IPv6Address("fcbb:bb00:4000:8007:4001:c000::").packed


@dataclass(frozen=True)
class Packet:
    headers: dict[str, Fields]
    payload: bytes = b""
    dscp: int = CONTROL
    # Departures from the usual.
    udp: Fields = field(default_factory=dict)
    reserved_bits: int = 0
    wrong_icrc: bool = False
    missing_bytes: int = 0
    trimmed: int = 0  # How much of it a switch has kept, from the BTH on.

    def changed(self, header: str, **fields: int) -> "Packet":
        merged = {**self.headers[header], **fields}
        return replace(self, headers={**self.headers, header: merged})


def layout_of(header: str) -> list[tuple[str, int]]:
    pairs = (word.split(":") for word in LAYOUTS[header].split())
    return [(name, int(width)) for name, width in pairs]


def pack(header: str, values: Fields, reserved: int) -> bytes:
    number = bits = 0
    for name, width in layout_of(header):
        value = reserved if name == "-" else values.get(name, 0)
        number = number << width | value % (1 << width)
        bits += width
    return number.to_bytes(bits // 8, "big")


def ipv6(size: int, next_header: int, dscp: int, source: bytes,
         destination: bytes) -> bytes:
    first = 6 << 28 | dscp << 22 | (2 << 20 if dscp != CONTROL else 0)
    return struct.pack("!IHBB16s16s", first | FLOW_LABEL, size, next_header,
                       64, source, destination)


def ip_header(version: int, size: int, dscp: int, reply: bool) -> bytes:
    prefix = "192.0.2." if version == 4 else "2001:db8::"
    source, destination = (ipaddress.ip_address(prefix + host).packed
                           for host in ("21" if reply else "12"))
    if version == 6:
        return ipv6(size, 17, dscp, source, destination)
    traffic_class = dscp << 2 | (2 if dscp != CONTROL else 0)
    header = struct.pack("!BBHHHBBH4s4s", 0x45, traffic_class, 20 + size, 0,
                         0x4000, 64, 17, 0, source, destination)
    checksum = -sum(struct.unpack("!10H", header)) % 0xFFFF
    return header[:10] + struct.pack("!H", checksum) + header[12:]


def icrc(ip: bytes, datagram: bytes) -> int:
    covered = bytearray(ip + datagram)
    variant = [1, 8, 10, 11] if len(ip) == 20 else [1, 2, 3, 7]
    for at in variant + [len(ip) + 6, len(ip) + 7, len(ip) + 12]:
        covered[at] = 0xFF
    if len(ip) == 40:
        covered[0] |= 0x0F
    return zlib.crc32(b"\xFF" * 8 + covered)


def frame_of(packet: Packet, encapsulation: str) -> bytes:
    version = int(encapsulation[-1])
    reply = packet.headers["bth"]["opcode"] in (0xD1, 0xD9, 0xDC, 0xDD)
    body = b"".join(pack(name, values, packet.reserved_bits)
                    for name, values in packet.headers.items())
    body += packet.payload + bytes(-len(packet.payload) % 4)
    body = body[:len(body) - packet.missing_bytes]
    size = 8 + len(body) + 4
    datagram = struct.pack("!4H", SOURCE_PORT, packet.udp.get("port", 4971),
                           packet.udp.get("length", size),
                           packet.udp.get("checksum", 0)) + body
    ip = ip_header(version, size, packet.dscp, reply)
    datagram += struct.pack("<I", icrc(ip, datagram) ^ packet.wrong_icrc)

    # A switch that trims rewrites only the outermost header.
    dscp = TRIMMED if packet.trimmed else packet.dscp
    if packet.trimmed:
        datagram = datagram[:8 + packet.trimmed]
    if encapsulation.startswith("ip"):
        content = ip_header(version, len(datagram), dscp, reply) + datagram
    else:
        content = ip + datagram
        next_header = 4 if version == 4 else 41
        if encapsulation.startswith("srh"):
            srh = bytes([next_header, 2, 4, 0, 0, 0, 0, 0]) + PATH
            content = srh + content
            next_header = 43
        source = ipaddress.IPv6Address("fcbb:bb00::1").packed
        content = ipv6(len(content), next_header, dscp, source, PATH) + content
    ether_type = "0800" if content[0] >> 4 == 4 else "86dd"
    return bytes.fromhex("020000000002020000000001" + ether_type) + content


def bth(opcode: int, dqp: int, psn: int, **fields: int) -> Fields:
    return dict(opcode=opcode, p_key=0xFFFF, dqp=dqp, psn=psn, **fields)


def write(opcode: int, size: int, message_size: int, stamped: bool = False,
          **flags: int) -> Packet:
    headers = {"bth": bth(opcode, RESPONDER, PSN, pad=-size % 4,
                          ts=int(stamped), **flags),
               "meth": {"rqmsn": 0x0102, "msn": 0x0304}}
    if stamped:
        headers["tseth"] = {"tx_timestamp": 0x1234, "tsr": 1, "ftype": 1}
    headers["reth"] = {"va": 0x7F0102030400, "r_key": 0xA1B2C3D4,
                       "dmalen": message_size}
    if opcode in (0xC9, 0xCB):
        headers["immdt"] = {"value": 0xFEEDF00D}
    return Packet(headers, bytes(i % 251 for i in range(size)), DATA)


IDS = {"spdcid": REQUESTER & 0xFFFF, "dpdcid": RESPONDER & 0xFFFF}
STAMPED = {"tx_timestamp": 0x2345, "ftype": 1}
# With one half zero, this suits IPv4 too.
ECHO = {"entropy": SOURCE_PORT, **IDS}
PACKETS = {
    "write-first": write(0xC6, 256, 517),
    "write-middle": write(0xC7, 256, 517, stamped=True),
    "write-last": write(0xC8, 5, 517, rtx=1),
    "write-last-imm": write(0xC9, 6, 518, stamped=True, se=1, a=1),
    "write-only": write(0xCA, 0, 0, a=1),
    "write-only-imm": write(0xCB, 7, 7),
    "ack": Packet({"bth": bth(0xD1, REQUESTER, PSN),
                   "aeth": {"syndrome": 0x1F, "msn": 0x010203}}),
    "endpoint-request": Packet({
        "bth": bth(0xD8, 2, 0xBEEF),
        "erth": {"vendor_info": 0x5A, "port_status_mask": 0x800000F7,
                 **STAMPED}}),
    "endpoint-response": Packet({"bth": bth(0xD9, 2, 0xBEEF),
                                 "eeth": {"op": 1, "tx_timestamp": 0x2346}}),
    # PSNs 2, 3 and 64 have arrived, after the wrap.
    "sack": Packet({
        "bth": bth(0xDC, REQUESTER, PSN),
        "seth": {"m": 1, "ack_psn_offset": 5, **ECHO, "cack_psn": PSN,
                 "mpr": 8, "sack_offset": 3, "sack_bitmap": 1 << 63 | 0b110},
        "cc_state": {"tx_timestamp": 0x1240, "ooo_count": 0x4003,
                     "restore_cwnd": 1, "rcv_cwnd_pen": 65,
                     "rcvd_bytes": 0x0A0B0C}}),
    "nack": Packet({
        "bth": bth(0xDD, REQUESTER, PSN, rtx=1),
        "neth": {"nack_reason": 0x07, "vendor_info": 0x5A, **ECHO,
                 "nack_psn": PSN, "cc_type": 2, "tx_timestamp": 0x1238}}),
    "probe": Packet({"bth": bth(0xDE, RESPONDER, 0),
                     "peth": {"vendor_info": 0x5A, "probe_id": 0x8001, **IDS,
                              **STAMPED}}, dscp=DATA),
}

# A vector's name, class, the requirement that it breaks, and its packet.
Vector = tuple[str, str, str, Packet]


def in_every_encapsulation() -> Iterator[Vector]:
    for name, packet in PACKETS.items():
        yield name, "valid", "-", packet
        yield (name + "/wrong-icrc", "bad-icrc", "6.2.2.1-a",
               replace(packet, wrong_icrc=True))
    yield ("write-middle/trimmed", "trimmed", "-",
           replace(PACKETS["write-middle"], trimmed=20))
    yield ("nack/of-a-trim", "valid", "-",
           replace(PACKETS["nack"].changed("neth", nack_reason=1),
                   udp={"length": 4140}))


def variations() -> Iterator[Vector]:
    ack, sack, nack = PACKETS["ack"], PACKETS["sack"], PACKETS["nack"]
    only, request = PACKETS["write-only-imm"], PACKETS["endpoint-request"]
    valid = {
        "write-only-imm/roce-port": replace(only, udp={"port": 4791}),
        "sack/of-a-probe": sack.changed("bth", psn=0).changed(
            "seth", m=2, pr=1, ack_psn_offset=0x8001 - 0x10000),
        "sack/of-a-duplicate": sack.changed("seth", m=0, ack_psn_offset=-7),
        "sack/other-cc-type": sack.changed("seth", cc_type=1),
        "probe/ts": PACKETS["probe"].changed("bth", ts=1),
        "probe/tseth": replace(PACKETS["probe"].changed("bth", ts=1),
                               payload=bytes(4)),
        "endpoint-request/ev-probe": request.changed(
            "erth", op=1, port_status_mask=0, tsr=1),
    }
    for code in (0x61, 0x62, 0x63):
        valid[f"ack/nak-{code:02x}"] = ack.changed("aeth", syndrome=code)
    for code in (0x02, 0x06, 0x0A, 0x0B, 0x19):
        valid[f"nack/{code:02x}"] = nack.changed("neth", nack_reason=code)
    for name, packet in PACKETS.items():
        if not packet.payload:
            valid[name + "/reserved-bits"] = replace(packet, reserved_bits=-1)
        yield (name + "/short", "malformed", "6.2.2-a",
               replace(packet, payload=b"", missing_bytes=4))
    for name, packet in valid.items():
        yield name, "valid", "-", packet

    for name, packet in {
        "write-only-imm/tver": only.changed("bth", tver=1),
        "write-only-imm/unaligned": replace(only, missing_bytes=1),
        "ack/long": replace(ack, payload=bytes(4)),
    }.items():
        yield name, "malformed", "6.2.2-a", packet

    for name, rule, packet in [
        ("write-first/not-a-pmtu", "6.2.2.2-a", write(0xC6, 252, 517)),
        ("write-last/empty", "6.2.2.2-a", write(0xC8, 0, 512)),
        ("write-only/over-dmalen", "6.2.2.2-a", write(0xCA, 8, 4)),
        ("write-only-imm/udp-checksum", "7.5.5.2-b",
         replace(only, udp={"checksum": 0x1234})),
        ("ack/credit", "6.4-a", ack.changed("aeth", syndrome=5)),
        ("ack/sequence-nak", "7.5.5-a", ack.changed("aeth", syndrome=0x60)),
        ("endpoint-request/qp", "7.3-b", request.changed("bth", dqp=1)),
        ("endpoint-response/qp", "7.3-c",
         PACKETS["endpoint-response"].changed("bth", dqp=REQUESTER)),
        ("sack/pad", "6.2.2-a", sack.changed("bth", pad=1)),
        ("sack/ts", "6.2.2-a", sack.changed("bth", ts=1)),
        ("sack/psn", "7.5.5-a", sack.changed("bth", psn=3)),
        ("sack/late-cack", "7.5-c", sack.changed("seth", sack_offset=0)),
        ("sack/ooo-count", "7.5.2.2-b", sack.changed("cc_state", ooo_count=2)),
        ("nack/reason", "7.4.4-f", nack.changed("neth", nack_reason=3)),
        ("nack/cc-type", "7.5.5-a", nack.changed("neth", cc_type=0)),
    ]:
        yield name, "wrong", rule, packet


def fields_of(packet: Packet) -> Iterator[str]:
    end = 0
    for header, values in packet.headers.items():
        end += len(pack(header, values, 0))
        if 0 < packet.trimmed < end:
            return
        for name, _ in layout_of(header):
            if name != "-":
                yield f"{header}.{name}={values.get(name, 0):#x}"
    if packet.headers["bth"]["opcode"] <= 0xCB:
        yield f"payload_length={len(packet.payload):#x}"


def main() -> None:
    print("name", "class", "breaks", "fields", "frame", sep="\t")
    rows = [(encapsulation, vector) for vector in in_every_encapsulation()
            for encapsulation in ENCAPSULATIONS]
    rows += [("ipv6", vector) for vector in variations()]
    for encapsulation, (name, kind, breaks, packet) in rows:
        readable = kind not in ("malformed", "bad-icrc")
        print(f"{encapsulation}/{name}", kind, breaks,
              " ".join(fields_of(packet)) if readable else "-",
              frame_of(packet, encapsulation).hex(), sep="\t")


if __name__ == "__main__":
    main()
