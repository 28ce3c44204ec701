// mrc_ctl events

#include <utility>

#include "absl/strings/str_format.h"
#include "ctl/commands.h"
#include "ctl/interrupt.h"
#include "ctl/report.h"
#include "ctl/station.h"
#include "share/event_log.h"

namespace mrc::ctl {
namespace {

Row EventRow(const share::PathEvent& event) {
  return {{"time", TimeText(event.unix_time_ns)},
          {"pid", int64_t{event.pid}},
          {"peer", event.peer.ToString()},
          {"plane", int64_t{event.plane.index()}},
          {"path", event.slot ? Cell(int64_t{*event.slot}) : Cell()},
          {"state", NameOf(event.state)}};
}

}  // namespace

absl::Status RunEvents(Arguments& arguments) {
  const bool watch = arguments.Flag("--watch");
  const absl::StatusOr<Station> station = Station::Open(arguments);
  if (!station.ok()) return station.status();
  const auto log = share::EventLog::Open(station->controller.folder());
  if (!log.ok()) return log.status();

  if (watch) CatchInterrupts();
  Table events{"events", {}, "No path has changed."};
  share::EventLog::Cursor cursor = log->Oldest();
  do {
    while (const std::optional<share::PathEvent> event = log->Read(cursor)) {
      const int host = station->plan().HostOf(event->source);
      if (event->follows_plane ||
          host != station->controller.host().value_or(host))
        continue;
      if (!watch) {
        events.rows.push_back(EventRow(*event));
      } else if (absl::Status status = PrintLine(arguments, EventRow(*event));
                 !status.ok()) {
        return status;
      }
    }
    if (cursor.missed != 0)
      absl::FPrintF(stderr, "mrc_ctl: %d events were missed\n",
                    std::exchange(cursor.missed, 0));
    if (watch) log->Wait(cursor, 100ms);
  } while (watch && !Interrupted());
  return watch ? absl::OkStatus() : Print(arguments, {events});
}

}  // namespace mrc::ctl
