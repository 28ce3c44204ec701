// mrc_ctl events

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "controller/event_log.h"
#include "ctl/commands.h"
#include "ctl/interrupt.h"
#include "ctl/report.h"
#include "ctl/selection.h"

namespace mrc::ctl {
namespace {

Row EventRow(const control::PathEvent& event) {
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
  const absl::StatusOr<Selection> selection = Selection::Open(arguments);
  if (!selection.ok()) return selection.status();
  const control::StateFolder& folder = selection->controller.folder();
  const auto log = control::EventLog::Open(folder);
  if (!log.ok()) return log.status();

  if (watch) CatchInterrupts();
  Table events{"events", {}, "No path has changed."};
  std::map<std::string, control::EventLog::Cursor> cursors;
  std::vector<control::PathEvent> fresh;
  const auto read = [&](const std::string& path,
                        const control::EventLog& from) {
    control::EventLog::Cursor& cursor =
        cursors.try_emplace(path, from.Oldest()).first->second;
    while (const std::optional<control::PathEvent> event = from.Read(cursor)) {
      const int host = selection->plan().HostOf(event->source);
      if (!event->follows_plane &&
          host == selection->controller.host().value_or(host))
        fresh.push_back(*event);
    }
    if (cursor.missed != 0)
      absl::FPrintF(stderr, "mrc_ctl: %d events were missed\n",
                    std::exchange(cursor.missed, 0));
  };
  do {
    fresh.clear();
    read(folder.path(), *log);
    folder.ForEachOther([&](const control::StateFolder& other) {
      if (const auto copy = control::EventLog::Copy(other))
        read(other.path(), *copy);
    });
    std::ranges::stable_sort(fresh, {}, &control::PathEvent::unix_time_ns);
    for (const control::PathEvent& event : fresh) {
      if (!watch) {
        events.rows.push_back(EventRow(event));
      } else if (absl::Status status = PrintLine(arguments, EventRow(event));
                 !status.ok()) {
        return status;
      }
    }
    if (watch) log->Wait(cursors[folder.path()], 100ms);
  } while (watch && !Interrupted());
  return watch ? absl::OkStatus() : Print(arguments, {events});
}

}  // namespace mrc::ctl
