-- A Wireshark dissector for MRC 1.0, from the BTH on. Wireshark's own
-- dissectors take Ethernet, SRv6, IP and UDP.
--
--   tshark -X lua_script:mrc.lua -r FILE -Y 'mrc.neth.nack_reason == 1'

local mrc = Proto("mrc", "Multipath Reliable Connection")
mrc.prefs.check_icrc = Pref.bool("Check the ICRC", true,
  "Turn this off to read a large capture faster")

local MRC_PORT, ROCE_PORT = 4971, 4791
local BTH_SIZE, UDP_SIZE, ICRC_SIZE = 12, 8, 4
local PSN_SPACE = 0x1000000

local opcodes = {
  [0xC6] = { "Write First", write = true },
  [0xC7] = { "Write Middle", write = true },
  [0xC8] = { "Write Last", write = true },
  [0xC9] = { "Write Last with Immediate", write = true, immediate = true },
  [0xCA] = { "Write Only", write = true },
  [0xCB] = { "Write Only with Immediate", write = true, immediate = true },
  [0xD1] = { "Acknowledge", headers = { "aeth" } },
  [0xD8] = { "Endpoint Request", headers = { "erth" }, request = true },
  [0xD9] = { "Endpoint Response", headers = { "eeth" } },
  [0xDC] = { "SACK", headers = { "seth", "cc_state" } },
  [0xDD] = { "NACK", headers = { "neth" } },
  [0xDE] = { "Reliability Probe", headers = { "peth" }, request = true,
             trimmable = true },
}
local opcode_names = {}
for code, opcode in pairs(opcodes) do opcode_names[code] = opcode[1] end

local syndromes = {
  [0x1F] = "ACK",
  [0x61] = "NAK, invalid request",
  [0x62] = "NAK, remote access error",
  [0x63] = "NAK, remote operational error",
}
local nack_reasons = {
  [0x01] = "TRIMMED", [0x02] = "TRIMMED_LASTHOP", [0x06] = "NO_BITMAP",
  [0x07] = "NO_PKT_BUFFER", [0x0A] = "NO_RESOURCE", [0x0B] = "PSN_OOR_WINDOW",
  [0x19] = "UNEXP_EVENT",
}
local marks = { [0] = "None", [1] = "Skip once", [2] = "Always skip" }
local operations = { [0] = "Port status update", [1] = "EV probe" }
local units = { [0] = "128 ns", [1] = "The requester's own" }

local function with_timestamp(at, header)
  table.insert(header, { "tx_timestamp", "Timestamp", at, 2 })
  table.insert(header,
    { "tsr", "Timestamp unit", at + 2, 1, mask = 0x80, names = units })
  table.insert(header, { "ftype", "Field type", at + 3, 1, mask = 0x0F })
  return header
end

-- A field is its name, its label, and its offset and size in bytes.
local headers = {
  bth = { title = "Base Transport Header", size = BTH_SIZE,
    { "opcode", "Opcode", 0, 1, hex = true, names = opcode_names },
    { "se", "Solicited event", 1, 1, mask = 0x80 },
    { "m", "Migration", 1, 1, mask = 0x40 },
    { "pad", "Pad count", 1, 1, mask = 0x30 },
    { "tver", "Version", 1, 1, mask = 0x0F },
    { "p_key", "Partition key", 2, 2, hex = true },
    { "dqp", "Destination QP", 5, 3, hex = true },
    { "a", "Acknowledge request", 8, 1, mask = 0x80 },
    { "rtx", "Retransmission", 8, 1, mask = 0x20 },
    { "ts", "Has a TSETH", 8, 1, mask = 0x10 },
    { "psn", "PSN", 9, 3 } },
  meth = { title = "Message Header", size = 4,
    { "rqmsn", "Receive queue MSN", 0, 2 },
    { "msn", "MSN", 2, 2 } },
  tseth = with_timestamp(0, { title = "Timestamp Header", size = 4 }),
  reth = { title = "RDMA Header", size = 16,
    { "va", "Address of this payload", 0, 8, hex = true },
    { "r_key", "Remote key", 8, 4, hex = true },
    { "dmalen", "Length of the message", 12, 4 } },
  immdt = { title = "Immediate Data", size = 4,
    { "value", "Immediate", 0, 4, hex = true } },
  aeth = { title = "Acknowledge Header", size = 4,
    { "syndrome", "Syndrome", 0, 1, hex = true, names = syndromes },
    { "msn", "MSN", 1, 3 } },
  seth = { title = "SACK Header", size = 28,
    { "m", "Path mark", 1, 1, mask = 0x60, names = marks },
    { "pr", "Answers a probe", 1, 1, mask = 0x02 },
    { "ack_psn_offset", "Offset of the trigger", 2, 2, signed = true },
    { "entropy", "Entropy of the trigger", 4, 4, hex = true },
    { "spdcid", "Source context", 8, 2, hex = true },
    { "dpdcid", "Destination context", 10, 2, hex = true },
    { "cack_psn", "Cumulative PSN", 13, 3 },
    { "cc_type", "Congestion state type", 16, 1, mask = 0xF0 },
    { "cc_fl", "Congestion flags", 16, 1, mask = 0x0F },
    { "mpr", "Window, in 128 packets", 17, 1 },
    { "sack_offset", "Offset of the bitmap", 18, 2, signed = true },
    { "sack_bitmap", "Bitmap", 20, 8, hex = true } },
  cc_state = { title = "Congestion State", size = 8,
    { "tx_timestamp", "Timestamp or service time", 0, 2 },
    { "ooo_count", "Packets out of order", 2, 2, mask = 0x7FFF },
    { "restore_cwnd", "Restore the window", 4, 1, mask = 0x80 },
    { "rcv_cwnd_pen", "Window penalty", 4, 1, mask = 0x7F },
    { "rcvd_bytes", "Received, in 256 bytes", 5, 3 } },
  neth = { title = "NACK Header", size = 20,
    { "nack_reason", "Reason", 2, 1, hex = true, names = nack_reasons },
    { "vendor_info", "Vendor's information", 3, 1, hex = true },
    { "entropy", "Entropy of the refused packet", 4, 4, hex = true },
    { "spdcid", "Source context", 8, 2, hex = true },
    { "dpdcid", "Destination context", 10, 2, hex = true },
    { "nack_psn", "Refused PSN", 13, 3 },
    { "cc_type", "Congestion state type", 16, 1, mask = 0xF0 },
    { "cc_fl", "Congestion flags", 16, 1, mask = 0x0F },
    { "tx_timestamp", "Timestamp or service time", 18, 2 } },
  peth = with_timestamp(12, { title = "Probe Header", size = 16,
    { "vendor_info", "Vendor's information", 3, 1, hex = true },
    { "probe_id", "Probe identifier", 4, 2 },
    { "spdcid", "Source context", 8, 2, hex = true },
    { "dpdcid", "Destination context", 10, 2, hex = true } }),
  erth = with_timestamp(12, { title = "Endpoint Request Header", size = 16,
    { "op", "Operation", 1, 1, mask = 0x03, names = operations },
    { "vendor_info", "Vendor's information", 3, 1, hex = true },
    { "port_status_mask", "Reachable ports", 4, 4, hex = true } }),
  eeth = { title = "Endpoint Response Header", size = 36,
    { "op", "Operation", 1, 1, mask = 0x0C, names = operations },
    { "tx_timestamp", "Timestamp or service time", 28, 2 } },
}

local extra = {
  payload = ProtoField.bytes("mrc.payload", "Payload"),
  payload_length = ProtoField.uint16("mrc.payload_length", "Payload length"),
  entropy = ProtoField.uint32("mrc.entropy", "Entropy", base.HEX),
  trimmed = ProtoField.uint16("mrc.trimmed", "UDP length before trimming"),
  ack_psn = ProtoField.uint24("mrc.seth.ack_psn", "PSN of the trigger"),
  probe_id = ProtoField.uint16("mrc.seth.probe_id", "Probe identifier"),
  sacked = ProtoField.uint24("mrc.seth.sacked", "Arrived"),
  icrc = ProtoField.uint32("mrc.icrc", "ICRC", base.HEX),
  icrc_good = ProtoField.uint8("mrc.icrc.good", "ICRC is right"),
}

local fields = {}
for _, field in pairs(extra) do table.insert(fields, field) end
for name, header in pairs(headers) do
  header.field = ProtoField.none("mrc." .. name, header.title)
  table.insert(fields, header.field)
  for _, row in ipairs(header) do
    local new = ProtoField[(row.signed and "int" or "uint") .. 8 * row[4]]
    row.field = new("mrc." .. name .. "." .. row[1], row[2],
      row.hex and base.HEX or base.DEC, row.names, row.mask)
    table.insert(fields, row.field)
  end
end
mrc.fields = fields

local malformed = ProtoExpert.new("mrc.malformed", "Malformed packet",
  expert.group.MALFORMED, expert.severity.ERROR)
local bad_icrc = ProtoExpert.new("mrc.icrc.bad", "Wrong ICRC",
  expert.group.CHECKSUM, expert.severity.ERROR)
mrc.experts = { malformed, bad_icrc }

local udp_length = Field.new("udp.length")
local ip_version = Field.new("ip.version") -- IPv6 sets it too.

-- A frame may have several IP headers, and the last is the one that counts.
local function innermost(field)
  local all = { field() }
  table.sort(all, function(a, b) return a.offset < b.offset end)
  return all[#all]
end

local crc_table = {}
for byte = 0, 255 do
  local crc = byte
  for _ = 1, 8 do
    crc = bit.bxor(bit.rshift(crc, 1), crc % 2 == 1 and 0xEDB88320 or 0)
  end
  crc_table[byte] = crc
end

-- The bits that the ICRC takes as ones, by their byte's offset.
local variant_bits = {
  [4] = { [1] = 0xFF, [8] = 0xFF, [10] = 0xFF, [11] = 0xFF,
          [26] = 0xFF, [27] = 0xFF, [32] = 0xFF },
  [6] = { [0] = 0x0F, [1] = 0xFF, [2] = 0xFF, [3] = 0xFF, [7] = 0xFF,
          [46] = 0xFF, [47] = 0xFF, [52] = 0xFF },
}

-- `bytes` run from the inner IP header to the last pad byte.
local function icrc_of(bytes, version)
  local band, bor, bxor, rshift = bit.band, bit.bor, bit.bxor, bit.rshift
  local variant = variant_bits[version]
  local crc = 0xDEBB20E3 -- What eight bytes of ones leave.
  for i = 1, #bytes do
    local byte = bor(bytes:byte(i), variant[i - 1] or 0)
    crc = bxor(rshift(crc, 8), crc_table[band(bxor(crc, byte), 0xFF)])
  end
  return bit.bnot(crc) % 0x100000000
end

local function is_set(tvb, at, mask)
  return bit.band(tvb(at, 1):uint(), mask) ~= 0
end

local function headers_after_bth(tvb, opcode)
  if not opcode.write then return opcode.headers end
  local names = { "meth" }
  if is_set(tvb, 8, 0x10) then table.insert(names, "tseth") end
  table.insert(names, "reth")
  if opcode.immediate then table.insert(names, "immdt") end
  return names
end

-- Each of these may add to its header's tree, and returns words for the Info
-- column.
local describe = {}

function describe.bth(range)
  return string.format("%s QP=0x%06x PSN=%d%s%s",
    opcode_names[range(0, 1):uint()] or "Unassigned opcode",
    range(5, 3):uint(), range(9, 3):uint(),
    is_set(range, 8, 0x80) and " AR" or "",
    is_set(range, 8, 0x20) and " RTX" or "")
end

function describe.aeth(range) return syndromes[range(0, 1):uint()] end
function describe.neth(range) return nack_reasons[range(2, 1):uint()] end
function describe.peth(range) return "Probe=" .. range(4, 2):uint() end
function describe.erth(range) return operations[range(1, 1):bitfield(6, 2)] end
function describe.eeth(range) return operations[range(1, 1):bitfield(4, 2)] end

function describe.seth(range, tree)
  local cack = range(13, 3):uint()
  local first = range(18, 2):int()
  for i = math.max(0, 1 - first), 63 do
    if range(20, 8):bitfield(63 - i, 1) == 1 then
      tree:add(extra.sacked, range(20, 8), (cack + first + i) % PSN_SPACE)
        :set_generated()
    end
  end
  if is_set(range, 1, 0x02) then
    tree:add(extra.probe_id, range(2, 2))
    return "Probe=" .. range(2, 2):uint()
  end
  local trigger = (cack + range(2, 2):int()) % PSN_SPACE
  tree:add(extra.ack_psn, range(2, 2), trigger):set_generated()
  return "Trigger=" .. trigger
end

local function add_header(name, range, tree, info)
  local header = headers[name]
  local subtree = tree:add(header.field, range)
  for _, row in ipairs(header) do
    subtree:add(row.field, range(row[3], row[4]))
  end
  if describe[name] then info[#info + 1] = describe[name](range, subtree) end
end

local function add_entropy(pinfo, ip, tree)
  local label = ip.value == 6 and ip.source(ip.offset + 2, 2):uint() or 0
  tree:add(extra.entropy, label * 0x10000 + pinfo.src_port):set_generated()
end

local function add_icrc(tvb, ip, tree, info)
  local at = tvb:reported_len() - ICRC_SIZE
  if tvb:len() < at + ICRC_SIZE then return end -- The capture cut it off.
  local item = tree:add_le(extra.icrc, tvb(at, ICRC_SIZE))
  if not mrc.prefs.check_icrc then return end
  local size = tvb:offset() + at - ip.offset
  local right = icrc_of(ip.source:raw(ip.offset, size), ip.value)
  local good = right == tvb(at, ICRC_SIZE):le_uint()
  item:add(extra.icrc_good, good and 1 or 0):set_generated()
  if good then return end
  item:add_proto_expert_info(bad_icrc,
    string.format("Wrong ICRC; it should be 0x%08x", right))
  table.insert(info, "[Wrong ICRC]")
end

-- `at` is where the headers end. Returns what is wrong, if anything.
local function add_payload(tvb, opcode, at, tree, info)
  local size = tvb:reported_len() - ICRC_SIZE - at
  local pad = tvb(1, 1):bitfield(2, 2)
  if not opcode.write then
    local with_tseth = opcode.request and is_set(tvb, 8, 0x10) and size == 4
    if size == 0 or with_tseth then return end
    return "The length is wrong for the opcode"
  end
  if size < pad then return "The packet is too short for its headers" end
  if size % 4 ~= 0 then return "The length is not a multiple of 4" end
  tree:add(extra.payload_length, size - pad):set_generated()
  table.insert(info, "Len=" .. size - pad)
  local captured = math.min(size - pad, tvb:len() - at)
  if captured > 0 then tree:add(extra.payload, tvb(at, captured)) end
end

-- Returns what is wrong, if anything.
local function dissect(tvb, pinfo, tree, info)
  local ip, length = innermost(ip_version), innermost(udp_length).value
  add_entropy(pinfo, ip, tree)
  add_header("bth", tvb(0, BTH_SIZE), tree, info)
  local opcode = opcodes[tvb(0, 1):uint()]
  if opcode == nil then return "MRC does not assign this opcode" end

  local size = tvb:reported_len()
  local trimmed = (opcode.write or opcode.trimmable) and
    UDP_SIZE + size < length
  local available = trimmed and tvb:len() or
    math.min(tvb:len(), size - ICRC_SIZE)
  local at = BTH_SIZE
  for _, name in ipairs(headers_after_bth(tvb, opcode)) do
    local header_size = headers[name].size
    if at + header_size <= available then
      add_header(name, tvb(at, header_size), tree, info)
    end
    at = at + header_size
  end
  if trimmed then
    tree:add(extra.trimmed, length):set_generated()
    table.insert(info, "[Trimmed]")
    return nil
  end

  local flaw = add_payload(tvb, opcode, at, tree, info)
  if size >= BTH_SIZE + ICRC_SIZE then add_icrc(tvb, ip, tree, info) end
  if is_set(tvb, 1, 0x0F) then return "BTH.tver is not 0" end
  return flaw
end

local udp_ports = DissectorTable.get("udp.port")
local roce = udp_ports:get_dissector(ROCE_PORT)

function mrc.dissector(tvb, pinfo, root)
  if tvb:len() < BTH_SIZE or tvb(0, 1):bitfield(0, 3) ~= 6 then
    if roce == nil or pinfo.match_uint ~= ROCE_PORT then return 0 end
    return roce:call(tvb, pinfo, root)
  end
  local tree, info = root:add(mrc, tvb()), {}
  local flaw = dissect(tvb, pinfo, tree, info)
  if flaw then
    tree:add_proto_expert_info(malformed, flaw)
    table.insert(info, "[Malformed]")
  end
  pinfo.cols.protocol = "MRC"
  pinfo.cols.info = table.concat(info, " ")
  return tvb:len()
end

udp_ports:add(MRC_PORT, mrc)
udp_ports:add(ROCE_PORT, mrc)
