// Writes a recording in Chrome's trace event format.
#include <algorithm>
#include <cstring>
#include <map>
#include <string>
#include <unordered_set>

#include "env/trace_events.h"
#include "platform/platform.h"

namespace tfenv_core::trace {
namespace {

constexpr const char* kCategoryNames[] = {"user", "task", "op", "shard", "file", "submit"};

// The length of the valid UTF-8 character that starts `text`, or 0.
size_t CharacterLength(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(text[i]); };
  if (byte(0) < 0x80) return 1;
  const size_t length = byte(0) >= 0xF0 ? 4 : byte(0) >= 0xE0 ? 3 : 2;
  if (byte(0) < 0xC2 || byte(0) > 0xF4 || text.size() < length) return 0;
  uint32_t point = byte(0) & (0x7Fu >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
    point = point << 6 | (byte(i) & 0x3Fu);
  }
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = point >= 0xD800 && point < 0xE000;
  return point >= kLeast[length] && point <= 0x10FFFF && !is_surrogate ? length : 0;
}

void AppendString(std::string_view text, std::string& out) {
  out += '"';
  while (!text.empty()) {
    const size_t length = CharacterLength(text);
    const char first = text[0];
    if (length == 0) {
      out += "\\ufffd";
    } else if (length == 1 && (first < ' ' || first == '"' || first == '\\' || first == 0x7F)) {
      constexpr char kHex[] = "0123456789abcdef";
      out.append("\\u00").append({kHex[first >> 4], kHex[first & 15]});
    } else {
      out.append(text, 0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  out += '"';
}

// By hand, because printf's decimal point follows the locale.
std::string Micros(int64_t nanos) {
  return std::to_string(nanos / 1000) + '.' + std::to_string(1000 + nanos % 1000).substr(1);
}

struct NamedEvent {
  Event event;
  std::string_view name;
};

template <typename Visit>
Status ForEachEvent(const Recording& recording, Visit visit) {
  NamedEvent named;
  for (size_t at = 0; at + sizeof(Event) <= recording.size; at += named.event.StoredSize()) {
    std::memcpy(&named.event, recording.bytes.get() + at, sizeof(Event));
    if (named.event.kind == EventKind::kNone) break;
    named.name = {recording.bytes.get() + at + sizeof(Event), named.event.name_size};
    TFENV_RETURN_IF_ERROR(visit(named));
  }
  return {};
}

class JsonWriter {
 public:
  JsonWriter(const Recording& recording, Writer write) : recording_(recording), write_(write) {}

  Status WriteAll() {
    TFENV_RETURN_IF_ERROR(ForEachEvent(recording_, [this](const NamedEvent& named) {
      Survey(named);
      return Status();
    }));
    out_ = "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"dropped_events\":" +
           std::to_string(recording_.dropped_events) + "},\"traceEvents\":[";
    for (const auto& [thread_id, name] : thread_names_) {
      OpenEvent("M", "thread_name", thread_id);
      out_ += ",\"args\":{\"name\":";
      AppendString(name, out_);
      out_ += "}}";
    }
    TFENV_RETURN_IF_ERROR(ForEachEvent(recording_, [this](const NamedEvent& named) {
      Translate(named);
      return out_.size() < (size_t{1} << 18) ? Status() : Flush();
    }));
    while (!open_tasks_.empty()) CloseTask(open_tasks_.begin()->first, recording_.end_nanos);
    out_ += "\n]}\n";
    return Flush();
  }

 private:
  void Survey(const NamedEvent& named) {
    const Event& event = named.event;
    if (event.kind == EventKind::kThreadName) thread_names_[event.thread_id] = named.name;
    if (event.arrow == 0) return;
    (event.category == Category::kSubmit ? arrow_starts_ : arrow_ends_).insert(event.arrow);
  }

  void Translate(const NamedEvent& named) {
    const Event& event = named.event;
    if (event.kind == EventKind::kSpan) AppendSpan(named);
    if (event.kind == EventKind::kEndTask) CloseTask(event.thread_id, event.end_nanos);
    if (event.kind == EventKind::kBeginTask) open_tasks_[event.thread_id] = named;
  }

  void CloseTask(uint64_t thread_id, int64_t end_nanos) {
    if (auto task = open_tasks_.extract(thread_id)) {
      task.mapped().event.end_nanos = end_nanos;
      AppendSpan(task.mapped());
    }
  }

  void AppendSpan(const NamedEvent& named) {
    const Event& event = named.event;
    const int64_t start = std::max(event.start_nanos, recording_.start_nanos);
    const std::string timestamp = ",\"ts\":" + Micros(start - recording_.start_nanos);
    OpenEvent("X", named.name, event.thread_id);
    out_.append(",\"cat\":\"").append(kCategoryNames[static_cast<int>(event.category)]) += '"';
    out_ += timestamp + ",\"dur\":" + Micros(std::max<int64_t>(event.end_nanos - start, 0)) + '}';

    // Half an arrow is left out: its other end came before the trace, or was dropped.
    if (arrow_starts_.count(event.arrow) == 0 || arrow_ends_.count(event.arrow) == 0) return;
    const bool starts = event.category == Category::kSubmit;
    OpenEvent(starts ? "s" : "f", "submit", event.thread_id);
    out_ += ",\"cat\":\"arrow\",\"id\":" + std::to_string(event.arrow) + timestamp;
    out_ += starts ? "}" : ",\"bp\":\"e\"}";
  }

  void OpenEvent(const char* phase, std::string_view name, uint64_t thread_id) {
    out_.append(is_first_ ? "\n" : ",\n").append("{\"ph\":\"").append(phase) += "\",\"name\":";
    is_first_ = false;
    AppendString(name, out_);
    out_ += process_field_ + ",\"tid\":" + std::to_string(thread_id);
  }

  Status Flush() {
    const Status status = write_(out_);
    out_.clear();
    return status;
  }

  const Recording& recording_;
  const Writer write_;
  const std::string process_field_ = ",\"pid\":" + std::to_string(platform::ProcessId());
  std::map<uint64_t, std::string_view> thread_names_;
  std::map<uint64_t, NamedEvent> open_tasks_;
  std::unordered_set<uint64_t> arrow_starts_, arrow_ends_;
  std::string out_;
  bool is_first_ = true;
};

}  // namespace

Status WriteJson(const Recording& recording, Writer write) {
  return JsonWriter(recording, write).WriteAll();
}

}  // namespace tfenv_core::trace
