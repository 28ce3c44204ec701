// The cost of the wire code for each packet, with everything in cache.

#include <benchmark/benchmark.h>

#include <cstring>
#include <string>

#include "wire/crc32.h"
#include "wire/packet_builder.h"

namespace mrc::test {
namespace {

void CopyAndCrc(benchmark::State& state, decltype(&wire::CopyAndCrc32) kernel) {
  const Bytes from = RandomBytes(state.range(0), 1);
  Bytes to(from.size());
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(kernel(0, to.data(), from.data(), from.size()));
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * state.range(0));
}

// The floor for any kernel.
uint32_t CopyOnly(uint32_t crc, uint8_t* to, const uint8_t* from, size_t size) {
  std::memcpy(to, from, size);
  return crc;
}

// Headers, payload and ICRC of an SRv6 Write, as the sender makes them.
void BuildAndSerialize(benchmark::State& state) {
  const Bytes payload = RandomBytes(state.range(0), 1);
  const wire::Packet packet = WriteOf(payload);
  const Envelope envelope = EnvelopeOf(false, wire::Tunnel::kSrv6);
  const wire::Encapsulation encapsulation(envelope.addresses);
  const size_t headers =
      wire::Bth::kSize + wire::WriteHeaders::Size(packet.bth);
  Bytes out(wire::kMaxFrameSize);
  wire::TxFrame frame;
  for ([[maybe_unused]] auto iteration : state) {
    uint8_t* at =
        encapsulation.Begin(frame, {}, envelope.ev, envelope.traffic_class,
                            headers, packet.payload_size);
    packet.write.Write(packet.bth, packet.bth.Write(at));
    frame.payload = packet.payload;
    Serialize(frame, out.data());
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * state.range(0));
}
BENCHMARK(BuildAndSerialize)->Arg(8)->Arg(1024)->Arg(4096);

void ParseRepeatedly(benchmark::State& state, const wire::Packet& sent) {
  const Bytes bytes =
      BytesOf(BuildFrame(EnvelopeOf(false, wire::Tunnel::kSrv6), sent));
  wire::Packet packet;
  for ([[maybe_unused]] auto iteration : state) {
    if (ParseBytes(bytes, packet) != wire::ParseResult::kOk) {
      state.SkipWithError("the frame was refused");
      break;
    }
  }
}

void ParseWrite(benchmark::State& state) {
  ParseRepeatedly(state, WriteOf(RandomBytes(state.range(0), 1)));
  state.SetBytesProcessed(state.iterations() * state.range(0));
}
BENCHMARK(ParseWrite)->Arg(8)->Arg(1024)->Arg(4096);

void ParseSack(benchmark::State& state) {
  wire::Packet sack;
  sack.bth.opcode = wire::Opcode::kSack;
  ParseRepeatedly(state, sack);
}
BENCHMARK(ParseSack);

void RegisterKernels() {
  auto kernels = wire::CopyCrcKernels();
  kernels.push_back({"memcpy_alone", CopyOnly});
  for (const wire::CopyCrcKernel& kernel : kernels) {
    benchmark::RegisterBenchmark(
        (std::string("CopyAndCrc/") + kernel.name).c_str(), CopyAndCrc,
        kernel.run)
        ->Arg(256)
        ->Arg(1024)
        ->Arg(4096);
  }
}

}  // namespace
}  // namespace mrc::test

int main(int argc, char** argv) {
  mrc::test::RegisterKernels();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}
