#include "conform/wrong_devices.h"

#include <utility>

#include "scripted_responder.h"

namespace mrc::conform {
namespace {

using enum wire::Opcode;
using wire::NackReason;
using wire::PathMark;
using wire::Syndrome;

const Psn kFirst = QpOptions{}.first_psn;

}  // namespace

void UseOneEv(Passing& p) {
  if (!p.SendsData()) return;
  p.plane = {};
  p.outer_destination = {};
  p.udp_port = p.flow_label = 0xC000;
}

std::vector<WrongDevice> WrongResponders() {
  return {
      {"PadsAnAck", "6.2.2-a", "BTH.pad",
       [](Passing& p) {
         if (p.Sends(kAck)) p.bth.pad = 1;
       }},
      {"SendsAWrongIcrc", "6.2.2.1-a/sent", "ICRC",
       [](Passing& p) {
         if (p.Sends(kSack)) p.icrc_error = 1;
       }},
      {"ChecksNoIcrc", "6.2.2.1-a/received", "SETH.cack_psn",
       [](Passing& p) { p.icrc_error = 0; }},
      {"BoundsByDmalen", "6.2.2.2-c/inside", "AETH.syndrome",
       [](Passing& p) {
         if (p.Takes(kWriteLast)) p.write.address += p.write.message_size;
       }},
      {"ChecksNoBounds", "6.2.2.2-c/outside", "NAK",
       [](Passing& p) {
         if (p.TakesData()) --p.write.address;
       }},
      {"MisplacesTheMiddle", "6.3-a", "byte",
       [](Passing& p) {
         if (p.Takes(kWriteMiddle)) p.write.address += 4;
       }},
      {"ForgetsAnImmediate", "6.3-b", "ibv_wc.imm_data",
       [](Passing& p) { p.write.immediate = 0; }},
      {"DropsWhatIsEarly", "6.3.1-b", "SETH.cack_psn",
       [](Passing& p) {
         if (p.TakesData() && p.bth.psn == kFirst + 1) p.copies = 0;
       }},
      {"HasAShortWindow", "6.3.1-c", "SETH.cack_psn",
       [](Passing& p) {
         if (p.TakesData() && p.bth.psn == kFirst + 127) p.copies = 0;
       }},
      {"AcksTheNextPsn", "6.3.1-d", "BTH.psn",
       [](Passing& p) {
         if (p.Sends(kAck)) p.bth.psn = p.bth.psn + 1;
       }},
      {"DropsDuplicates", "6.3.1-e", "SACK of a duplicate",
       [](Passing& p) {
         if (p.TakesData() && p.bth.retransmit) p.copies = 0;
       }},
      {"HasALongWindow", "6.3.1-f/drop", "byte",
       [](Passing& p) {
         if (p.TakesData() && p.bth.psn == kFirst + 128) {
           p.bth.psn = kFirst + 127;
         }
       }},
      {"CompletesEarly", "6.3.2-b", "completion",
       [](Passing& p) {
         if (p.Takes(kWriteOnlyImm)) p.bth.psn = kFirst;
       }},
      {"KeepsOneImmediate", "6.3.3-a", "ibv_wc.imm_data",
       [](Passing& p) { p.write.immediate &= ~2U; }},
      {"SendsAnRnrNak", "6.3.3-b", "AETH.syndrome",
       [](Passing& p) {
         if (p.aeth.syndrome == Syndrome::kRemoteOperation) {
           p.aeth.syndrome = Syndrome{0x20};
         }
       }},
      {"CallsAWrongKeyInvalid", "6.3.5-a/key", "AETH.syndrome",
       [](Passing& p) {
         if (!p.aeth.is_ack()) p.aeth.syndrome = Syndrome::kInvalidRequest;
       }},
      {"ChecksNoDmalen", "6.3.5-b/dmalen", "NAK",
       [](Passing& p) { p.write.message_size = p.payload_size; }},
      {"GivesCredits", "6.4-a", "AETH.credit",
       [](Passing& p) { p.aeth.syndrome = Syndrome{5}; }},
      {"RespondsToQp1", "7.3-c", "BTH.dqp",
       [](Passing& p) {
         if (p.Sends(kEndpointResponse)) p.bth.dest_qpn = Qpn(1);
       }},
      {"ReturnsNoTimestamp", "7.4.4-i", "CC_STATE.tx_timestamp",
       [](Passing& p) { p.sack.timestamp = 0; }},
      {"SetsNoProbeFlag", "7.4.6-a", "SETH.pr",
       [](Passing& p) { p.sack.answers_probe = false; }},
      {"MarksNoProbe", "7.4.6-b", "SETH.m",
       [](Passing& p) { p.sack.mark = PathMark::kNone; }},
      {"EchoesAProbesPsn", "7.4.6-c/responder", "BTH.psn",
       [psn = Psn()](Passing& p) mutable {
         if (p.Takes(kProbe)) psn = p.bth.psn;
         if (p.Sends(kSack)) p.bth.psn = psn;
       }},
      {"ClearsAProbeIdsSign", "7.4.6-d", "SETH.ack_psn_offset",
       [](Passing& p) { p.sack.ack_psn_offset &= 0x7FFF; }},
      {"EchoesEightBitsOfAnId", "7.4.7-a", "BTH.psn",
       [](Passing& p) {
         if (p.Sends(kEndpointResponse)) {
           p.bth.psn = Psn(p.bth.psn.value() & 0xFF);
         }
       }},
      {"TakesItsOpsFromTheApi", "7.4.8-a", "EETH.op",
       [](Passing& p) { p.endpoint_response.op = wire::EndpointOp::kEvProbe; }},
      {"CountsHolesIntoCack", "7.5-c", "SETH.cack_psn",
       [](Passing& p) {
         p.sack.cack_psn = p.sack.cack_psn + p.sack.ooo_count;
       }},
      {"StartsCackAtTheFirstPsn", "7.5-d", "SETH.cack_psn",
       [](Passing& p) { p.sack.cack_psn = p.sack.cack_psn + 1; }},
      {"AlwaysPenalises", "7.5.1-b", "CC_STATE.rcv_cwnd_pen",
       [](Passing& p) { p.sack.penalty = 1; }},
      {"EchoesNoCe", "7.5.2-a/ce", "SETH.m",
       [](Passing& p) { p.sack.mark = PathMark::kNone; }},
      {"ForgetsAnEarlyAr", "7.5.2-c", "SACK once",
       [](Passing& p) {
         if (p.Sends(kSack) && p.sack.cack_psn == kFirst + 2) p.copies = 0;
       }},
      {"CountsMprIn64s", "7.5.2-d", "CC_STATE.ooo_count",
       [](Passing& p) { p.sack.mpr *= 2; }},
      {"EchoesNoFlowLabel", "7.5.2.1-a/echo", "entropy",
       [](Passing& p) { p.sack.entropy &= 0xFFFF; }},
      {"InventsAFlowLabel", "7.5.2.1-b", "entropy",
       [](Passing& p) { p.sack.entropy |= 0x10000; }},
      {"SwapsTheBitmapsBytes", "7.5.2.2-a", "SETH.sack_bitmap",
       [](Passing& p) { p.sack.bitmap = __builtin_bswap64(p.sack.bitmap); }},
      {"CountsNothingOutOfOrder", "7.5.2.2-b", "CC_STATE.ooo_count",
       [](Passing& p) { p.sack.ooo_count = 0; }},
      {"EchoesAnEarlierEv", "7.5.2.3-a", "entropy",
       [last = uint32_t{}](Passing& p) mutable {
         if (p.Sends(kSack)) std::swap(last, p.sack.entropy);
       }},
      {"LosesABitWithoutANack", "7.5.3-c", "NACK of the unrecorded",
       [](Passing& p) {
         if (p.TakesData() && p.bth.psn == Psn(100)) p.copies = 0;
       }},
      {"DropsWithoutANack", "7.5.3-d", "CC_STATE.ooo_count",
       [](Passing& p) {
         if (p.TakesData() && p.bth.psn == kFirst + 2000) p.copies = 0;
       }},
      {"NacksNoTrimmed", "7.5.3-g", "NACK of a trimmed",
       [](Passing& p) {
         if (p.is_trimmed()) p.copies = 0;
       }},
      {"MisnamesATrim", "7.5.3-h", "NETH.nack_reason",
       [](Passing& p) { p.nack.reason = NackReason::kNoResource; }},
      {"KnowsATrimmedPacketByItsLength", "7.5.3-i", "trim NACK",
       [](Passing& p) {
         if (p.is_trimmed()) p.dscp = wire::DscpMap{}.trimmed;
       }},
      {"AlwaysGivesAnMpr", "7.5.4-a", "SETH.mpr",
       [](Passing& p) { p.sack.mpr = 1; }},
      {"NeverGivesAnMpr", "7.5.4-c", "SETH.mpr",
       [](Passing& p) { p.sack.mpr = 0; }},
      {"SendsASacksPsnAsZero", "7.5.5-a/fields", "BTH.psn",
       [](Passing& p) {
         if (p.Sends(kSack)) p.bth.psn = Psn();
       }},
      {"RepliesInTheDataClass", "7.5.5.1-a", "DSCP of a reply",
       [](Passing& p) {
         if (p.Sends(kAck)) p.dscp = 0;
       }},
      {"SendsAUdpChecksum", "7.5.5.2-b", "UDP checksum",
       [](Passing& p) {
         if (p.from_device) p.udp_checksum = 1;
       }},
      {"GivesANacksOwnLength", "7.5.5.6-a", "UDP length",
       [](Passing& p) {
         if (p.Sends(kNack)) p.udp_length = 44;
       }},
      {"SubtractsServiceTime", "7.5.5.8-e", "tx_timestamp",
       [](Passing& p) { p.sack.timestamp = 0xFF00; }},
      {"CorrectsPrivateUnits", "7.5.5.8-f", "CC_STATE.tx_timestamp",
       [](Passing& p) { ++p.sack.timestamp; }},
      {"ReportsItsClock", "7.5.5.8-g", "tx_timestamp",
       [](Passing& p) { p.sack.timestamp = 0x9000; }},
      {"CountsNoBytes", "8.3.1-c", "CC_STATE.rcvd_bytes",
       [](Passing& p) { p.sack.received_bytes = {}; }},
      {"TakesNoSrh", "9.3.5.1-a", "ACK of PSN",
       [](Passing& p) {
         if (!p.srh.empty()) p.copies = 0;
       }},
  };
}

std::vector<WrongDevice> WrongRequesters() {
  return {
      {"CompletesOutOfOrder", "6.2.1-a", "wr_id", {}, "last-first"},
      {"SendsAShortFirstPacket", "6.2.2.2-a", "payload length",
       [](Passing& p) {
         if (p.Sends(kWriteFirst)) p.bth.pad = 3;
       }},
      {"KeepsTheMessagesAddress", "6.2.2.2-b", "RETH.va",
       [](Passing& p) {
         if (p.SendsData()) p.write.address = ScriptedResponder::kAddress;
       }},
      {"SendsOneMsn", "6.2.2.4-a/steps", "METH.msn",
       [](Passing& p) { p.write.msn = 1; }},
      {"HasNoTimer", "6.2.3-a", "transmissions",
       [](Passing& p) {
         if (p.Resends()) p.copies = 0;
       }},
      {"HasOnlyATimer", "6.2.3-b", "resend of a packet",
       [](Passing& p) {
         if (p.Resends()) p.copies = 0;
       }},
      {"TakesASackForSuccess", "7.2.1-a", "ibv_wc_status",
       [](Passing& p) { p.aeth.syndrome = Syndrome::kAck; }},
      {"ReportsOnlySuccess", "7.2.1-b", "ibv_wc_status", {}, "always-success"},
      {"StopsItsTimerAtAnAck", "7.4.1-a", "resend of the packet",
       [](Passing& p) {
         if (p.Resends() && p.bth.psn != kFirst) p.copies = 0;
       }},
      {"HasOneTimeout", "7.4.1-b", "resend by the QP", {}, "one-timeout"},
      {"RetriesTooOften", "7.4.2-a", "transmissions", {}, "seven-retries"},
      {"VariesNoEntropy", "7.4.3-a", "EVs in 64 packets", UseOneEv},
      {"FlagsNoResend", "7.4.4-a", "BTH.rtx",
       [](Passing& p) {
         if (p.Resends()) p.bth.retransmit = false;
       }},
      {"IgnoresNacks", "7.4.4-c", "resend after NACK",
       [](Passing& p) {
         if (p.Takes(kNack)) p.copies = 0;
       }},
      {"OutlivesAFatalNack",
       "7.4.4-d/fatal",
       "ibv_qp_state",
       {},
       "never-in-error"},
      {"OutlivesItsRetries", "7.4.4-d/retries", "resends", {}, "seven-retries"},
      {"LacksANackReason", "7.4.4-e", "resend after NACK 7",
       [](Passing& p) {
         if (p.nack.reason == NackReason::kNoPacketBuffer) p.copies = 0;
       }},
      {"ResendsOnTheSameEv", "7.4.4-h", "EV of the resend", UseOneEv},
      {"OverrunsTheWindow", "7.4.4-j", "Write after", {}, "own-window"},
      {"ResendsWhatIsLate", "7.4.5-a", "resends of packets",
       [](Passing& p) {
         if (p.SendsData() && (p.bth.psn - kFirst) % 2 == 0) p.copies = 2;
       }},
      {"ResendsTwice", "7.4.5-b", "resends of the packet",
       [](Passing& p) {
         if (p.Resends()) p.copies = 2;
       }},
      {"TakesAProbeIdForAPsn", "7.4.6-c/requester", "resend after a NACK",
       [](Passing& p) {
         if (p.Takes(kSack) && p.bth.psn == kFirst) {
           p.sack.answers_probe = false;
         }
       }},
      {"SkipsPsnZero", "7.5-b/requester", "Write with PSN 0",
       [](Passing& p) {
         if (p.SendsData() && p.bth.psn == Psn(0)) p.copies = 0;
       }},
      {"AsksForNoAck", "7.5.2-b", "BTH.a",
       [](Passing& p) {
         if (p.SendsData()) p.bth.ack_request = false;
       }},
      {"LacksLastHopTrims", "7.5.3-l", "resend after NACK 2",
       [](Passing& p) {
         if (p.nack.reason == NackReason::kTrimmedLastHop) p.copies = 0;
       }},
      {"ResendsElsewhere", "7.5.3-m", "RETH.va",
       [](Passing& p) {
         if (p.Resends()) p.write.address += p.payload_size;
       }},
      {"ObeysAStaticMpr", "7.5.4-b", "Write after", {}, "always-dynamic"},
      {"NeverWidens", "7.5.4-f", "Write after",
       [](Passing& p) {
         if (p.Takes(kSack)) p.sack.mpr = 1;
       }},
      {"NeverNarrows", "7.5.4-g", "Write after",
       [](Passing& p) {
         if (p.Takes(kSack)) p.sack.mpr = 2;
       }},
      {"ResendsBeyondTheWindow", "7.5.4-h", "resend beyond",
       [](Passing& p) {
         if (p.Takes(kSack)) p.sack.mpr = 2;
       }},
      {"SendsDataToAnotherPort", "7.5.5.2-a", "UDP destination port",
       [](Passing& p) {
         if (p.SendsData()) p.dest_port = wire::kRoceUdpPort;
       }},
      {"ForgetsItsCapabilities",
       "7.5.5.8-b",
       "MRC_QP_CAP",
       {},
       "no-capabilities"},
      {"DoesNotSpray", "9.3.1-a", "EVs in use", UseOneEv},
      {"HasOneOrderOfEvs", "9.3.1-b", "orders of EVs",
       [](Passing& p) {
         UseOneEv(p);
         if (p.SendsData()) p.udp_port += p.bth.psn.value() % 4;
       }},
      {"IgnoresMarks", "9.3.1-d", "uses in 16 rounds",
       [](Passing& p) { p.sack.mark = PathMark::kNone; }},
      {"KeepsABadEv", "9.3.1-g", "Writes on an EV",
       [](Passing& p) { p.sack.mark = PathMark::kNone; }},
      {"NeverProbes", "9.3.1-i", "probe of an EV",
       [](Passing& p) {
         if (p.Sends(kProbe)) p.copies = 0;
       }},
      {"ChoosesItsOwnPsn", "10.1.2.2-a", "BTH.psn", {}, "own-psn"},
  };
}

}  // namespace mrc::conform
