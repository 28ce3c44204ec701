// A responder's handling of trimmed packets, and of shortages.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "cases/cases.h"
#include "scripted_requester.h"

namespace mrc::conform {
namespace {

using wire::NackReason;
using wire::Opcode;

// All the headers of a WriteIMM, and this much of its payload.
constexpr size_t kTrimmedPayload = 64;
constexpr size_t kLongTrimmed = 24 + kTrimmedPayload;

void ExpectNothingRecorded(ScriptedRequester& peer) {
  const Packet& state = peer.Mark();
  state.Expect("SETH.cack_psn", peer.PsnAt(-1), state.sack.cack_psn);
  state.Expect("CC_STATE.ooo_count", 0, state.sack.ooo_count);
}

void SurvivesTrimmedPacketsOfAnySize(Trial& trial) {
  ScriptedRequester peer(trial);
  for (const size_t kept :
       {ScriptedRequester::kLeastTrimmed, 22UL, kLongTrimmed}) {
    const Write write = peer.Single().WithAr();
    peer.SendTrimmed(write, trial.dscp().trimmed, kept);
    peer.Mark();
    peer.Send({write.Resent()});
    peer.AwaitAck(write);
    peer.ExpectPlaced(write);
  }
}

void DoesNotCountATrimmedPacketAsArrived(Trial& trial) {
  ScriptedRequester peer(trial);
  for (const Write& write : peer.Singles(2)) {
    peer.SendTrimmed(write.WithAr(), trial.dscp().trimmed, kLongTrimmed);
  }
  ExpectNothingRecorded(peer);
}

void GivesATrimmedPacketNoEffect(Trial& trial) {
  ScriptedRequester peer(trial);
  peer.RequireImmediates();
  peer.PostReceives(1);
  const Write write = peer.Single(1).WithAr();
  peer.SendTrimmed(write, trial.dscp().trimmed, kLongTrimmed);
  peer.ExpectNone("ACK or NAK of a trimmed packet", HasOpcode(Opcode::kAck));
  peer.ExpectNoCompletion();
  peer.ExpectUntouched(write);
}

void NacksEachTrimmed(Trial& trial) {
  ScriptedRequester peer(trial);
  const std::vector<Write> writes = peer.Singles(3);
  for (const Write& write : {writes[2], writes[0].Resent()}) {
    const Packet& nack = peer.DeliverTrimmed(write);
    nack.Expect("BTH.rtx", write.bth.retransmit, nack.bth.retransmit);
  }
}

void NamesATrim(Trial& trial) {
  ScriptedRequester peer(trial);
  const Packet& nack = peer.DeliverTrimmed(peer.Single());
  nack.Expect("NETH.nack_reason", NackReason::kTrimmed, nack.nack.reason);
}

void NacksALastHopTrim(Trial& trial) {
  if (!trial.profile().trim_nacks || !trial.profile().last_hop_trims) {
    Unsupported("the device has no NACKs of last-hop trims");
  }
  ScriptedRequester peer(trial);
  const Write write = peer.Single();
  peer.SendTrimmed(write, trial.dscp().trimmed_last_hop);
  const Packet& nack = peer.Await("NACK of a last-hop trim", NackOf(write));
  ExpectThat(wire::IsTrim(nack.nack.reason), "NETH.nack_reason", "1 or 2",
             nack.nack.reason, nack.number);
  trial.Note(absl::StrCat("DSCP ", trial.dscp().trimmed_last_hop,
                          " draws reason ",
                          static_cast<int>(nack.nack.reason)));
}

// A trimmed packet in the data class is only a broken packet.
void KnowsATrimmedPacketByItsCodePoint(Trial& trial) {
  ScriptedRequester peer(trial);
  const std::vector<Write> writes = peer.Singles(2);
  peer.SendTrimmed(writes[0], peer.DataEnvelope().dscp);
  peer.DeliverTrimmed(writes[1]);
  peer.ExpectNone(
      "trim NACK of a packet in the data class", [&](const Packet& packet) {
        return NackOf(writes[0])(packet) && wire::IsTrim(packet.nack.reason);
      });
  trial.Note(absl::StrCat("DSCP ", trial.dscp().trimmed, " means trimmed"));
}

void GivesTheLengthBeforeTrimming(Trial& trial) {
  ScriptedRequester peer(trial);
  for (const uint32_t size : {peer.mtu(), 100U}) {
    const Write write = peer.Message(size).front();
    const Packet& nack = peer.DeliverTrimmed(write);
    nack.Expect("UDP length", Decode(peer.Frame(write))->udp_length,
                nack.udp_length);
  }
}

// The API cannot starve a device. This makes it track all that it can, and
// wants each packet either kept or refused by name.
void KeepsOrNacksAWholeWindow(Trial& trial) {
  constexpr int kLargestMpr = 32;
  const DeviceLimits& device = trial.bench().agent.device();
  const int steps =
      std::min(device.max_mpr, kLargestMpr) / device.mpr_resolution;
  ScriptedRequester peer(trial, {.mpr_steps = std::max(steps, 1)});
  const std::vector<Write> writes = peer.Singles(peer.window());
  for (int index = peer.window() - 1; index > 0; --index) {
    peer.Send({writes[index]});
    if (index % 32 == 0) peer.Mark();
  }
  peer.Settle();
  const Packet& state = peer.Mark();
  const std::vector<const Packet*> nacks = peer.All(HasOpcode(Opcode::kNack));
  for (const Packet* nack : nacks) {
    const NackReason reason = nack->nack.reason;
    ExpectThat(reason == NackReason::kNoBitmap ||
                   reason == NackReason::kNoPacketBuffer ||
                   reason == NackReason::kNoResource,
               "NETH.nack_reason", "6, 7 or 10", reason, nack->number);
  }
  state.Expect("CC_STATE.ooo_count, which is all that was not NACKed",
               writes.size() - 1 - nacks.size(), state.sack.ooo_count);
  if (nacks.empty()) trial.Note("no shortage arose, so no NACK was judged");
}

// Strains the bitmap: whole windows arrive backwards and twice, off any word
// boundary and through PSN 0. Its NACK has no assigned reason, so any will do.
void RecordsOrNacksEachPsn(Trial& trial) {
  constexpr int kWindows = 3;
  ScriptedRequester peer(trial, {.first_psn = Psn(0) - 200});
  for (int turn = 0; turn < kWindows; ++turn) {
    std::vector<Write> writes(peer.window());
    for (Write& write : writes) write = peer.Message(4).front();
    for (int index = peer.window() - 1; index >= 0; --index) {
      peer.Send({writes[index], writes[index]});
      if (index % 16 == 0) peer.Mark();
    }
    peer.Settle();
    const Packet& state = peer.Mark();
    const int recorded = state.sack.cack_psn + 1 - writes.front().bth.psn;
    if (recorded < 0 || recorded >= peer.window()) {
      state.Expect("SETH.cack_psn", writes.back().bth.psn, state.sack.cack_psn);
      continue;
    }
    const Packet& nack =
        peer.Await(absl::StrCat("NACK of the unrecorded PSN ",
                                Number(writes[recorded].bth.psn).ToString()),
                   NackOf(writes[recorded]));
    trial.Observe(absl::StrCat("a PSN that is not recorded draws reason ",
                               static_cast<int>(nack.nack.reason)));
    return;
  }
  trial.Note("each PSN was recorded, so no NACK was judged");
}

}  // namespace

std::vector<Case> NackCases() {
  return {
      {"6.2.3-c", SurvivesTrimmedPacketsOfAnySize},
      {"7.5.3-a", DoesNotCountATrimmedPacketAsArrived},
      {"7.5.3-b", GivesATrimmedPacketNoEffect},
      {"7.5.3-c", RecordsOrNacksEachPsn},
      {"7.5.3-d", KeepsOrNacksAWholeWindow},
      {"7.5.3-g", NacksEachTrimmed},
      {"7.5.3-h", NamesATrim},
      {"7.5.3-i", KnowsATrimmedPacketByItsCodePoint},
      {"7.5.3-j", NacksALastHopTrim},
      {"7.5.5.6-a", GivesTheLengthBeforeTrimming},
  };
}

}  // namespace mrc::conform
