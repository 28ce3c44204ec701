#include "config/config_table.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "base/format.h"
#include "config/quote.h"
#include "config/toml.h"

namespace mrc {
namespace {

constexpr size_t kMaxFileSize = size_t{256} << 10;
// Each dot in a key nests a table, and toml++ recurses through them unchecked.
constexpr int kMaxDots = 4096;

struct File {
  std::string path;
  toml::table root;
  absl::Status status;
};

absl::StatusOr<std::string> ReadText(const std::string& path,
                                     const char* source) {
  const auto unreadable = [&] {
    return SystemError(
        absl::StrCat(source, " must name a TOML file; reading ", Quote(path)));
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(
      std::fopen(path.c_str(), "re"), std::fclose);
  if (file == nullptr) return unreadable();
  std::string text(kMaxFileSize + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (std::ferror(file.get()) != 0) return unreadable();

  if (text.size() > kMaxFileSize) {
    return Error(EFBIG, path, ": it is over ", kMaxFileSize >> 10,
                 " KiB; check that ", source, " names the right file");
  }
  if (std::count(text.begin(), text.end(), '.') > kMaxDots) {
    return Error(EFBIG, path, ": it has over ", kMaxDots,
                 " dots; remove comments, or split the file");
  }
  if (absl::StrContains(text, '\0')) {
    return Error(EINVAL, path,
                 ": the file is UTF-16 or binary; save it as UTF-8 text");
  }
  return text;
}

absl::string_view Trimmed(const toml::value<std::string>& text) {
  return absl::StripAsciiWhitespace(text.get());
}

// A NUL would end the text early once it reaches a C function.
bool IsText(const toml::node& node) {
  return node.is_string() && !absl::StrContains(node.as_string()->get(), '\0');
}

double NumberIn(const toml::node& number) {
  return number.is_integer() ? static_cast<double>(number.as_integer()->get())
                             : number.as_floating_point()->get();
}

}  // namespace

struct ConfigTable::State {
  // Null if absent.
  const toml::node* Find(const char* key) {
    known_keys.emplace_back(key);
    return table == nullptr ? nullptr : table->get(key);
  }
  std::string FullName(absl::string_view key) const {
    return absl::StrCat(name, name.empty() ? "" : ".", key);
  }
  ConfigTable Child(const char* key, const toml::table* child) const {
    return ConfigTable(std::make_shared<State>(
        State{file, child, FullName(key),
              child == nullptr ? line : child->source().begin.line}));
  }

  std::shared_ptr<File> file;
  const toml::table* table;  // In `file`; null if absent.
  std::string name;
  uint32_t line;
  std::vector<std::string> known_keys{};
};

ConfigTable::ConfigTable(std::shared_ptr<State> state)
    : state_(std::move(state)) {}

absl::StatusOr<ConfigTable> ConfigTable::Load(const std::string& path,
                                              const char* source) {
  const absl::StatusOr<std::string> text = ReadText(path, source);
  if (!text.ok()) return text.status();
  toml::parse_result parsed = toml::parse(*text);
  if (!parsed) {
    return Error(EINVAL, path, ":", parsed.error().source().begin.line, ": ",
                 std::string(parsed.error().description()),
                 "; write UTF-8 TOML, such as key = \"text\" or key = true");
  }
  auto file = std::make_shared<File>(
      File{path, std::move(parsed).table(), absl::OkStatus()});
  return ConfigTable(std::make_shared<State>(State{file, &file->root, "", 1}));
}

std::optional<bool> ConfigTable::Boolean(const char* key) {
  const toml::node* node = state_->Find(key);
  if (node == nullptr) return std::nullopt;
  if (node->is_boolean()) return node->as_boolean()->get();
  bool value = false;
  if (node->is_string() &&
      absl::SimpleAtob(Trimmed(*node->as_string()), &value)) {
    return value;
  }
  Refuse(key, "expected true or false");
  return std::nullopt;
}

std::optional<int> ConfigTable::Integer(const char* key, int min, int max) {
  const toml::node* node = state_->Find(key);
  if (node == nullptr) return std::nullopt;
  // Templates and generators write 8 as "8" or 8.0.
  double value = NAN;
  if (node->is_number()) {
    value = NumberIn(*node);
  } else if (int quoted = 0;
             node->is_string() &&
             absl::SimpleAtoi(Trimmed(*node->as_string()), &quoted)) {
    value = quoted;
  }
  if (value >= min && value <= max && value == std::floor(value)) {
    return static_cast<int>(value);
  }
  Refuse(key, absl::StrCat("expected a whole number from ", min, " to ", max));
  return std::nullopt;
}

std::optional<std::string> ConfigTable::TextOrNumber(const char* key) {
  const toml::node* node =
      state_->table == nullptr ? nullptr : state_->table->get(key);
  if (node == nullptr || !node->is_number()) return Text(key);
  return Format("%.15g", NumberIn(*state_->Find(key)));
}

std::optional<std::string> ConfigTable::Text(const char* key) {
  const toml::node* node = state_->Find(key);
  if (node == nullptr) return std::nullopt;
  if (IsText(*node)) return std::string(Trimmed(*node->as_string()));
  Refuse(key, "expected text in quotes");
  return std::nullopt;
}

std::vector<std::string> ConfigTable::TextList(const char* key) {
  const toml::node* node = state_->Find(key);
  if (node == nullptr) return {};
  const toml::array* array = node->as_array();
  if (array == nullptr || !std::all_of(array->begin(), array->end(), IsText)) {
    Refuse(key, R"(expected a list of texts, such as ["one", "two"])");
    return {};
  }
  std::vector<std::string> list;
  for (const toml::node& item : *array) {
    list.emplace_back(Trimmed(*item.as_string()));
  }
  return list;
}

std::vector<int> ConfigTable::IntegerList(const char* key, int min, int max) {
  const toml::node* node = state_->Find(key);
  if (node == nullptr) return {};
  std::vector<int> list;
  const toml::array* array = node->as_array();
  for (size_t i = 0; array != nullptr && i < array->size(); ++i) {
    const std::optional<int> value = (*array)[i].value<int>();
    if (value && *value >= min && *value <= max) list.push_back(*value);
  }
  if (array != nullptr && list.size() == array->size()) return list;
  Refuse(key, absl::StrCat("expected a list of whole numbers from ", min,
                           " to ", max));
  return {};
}

std::optional<int> ConfigTable::Choice(
    const char* key, std::initializer_list<const char*> names) {
  const std::optional<std::string> text = Text(key);
  if (!text) return std::nullopt;
  int index = 0;
  for (const char* name : names) {
    if (absl::EqualsIgnoreCase(*text, name)) return index;
    ++index;
  }
  Refuse(key, absl::StrCat(Quote(*text), " is unknown; use one of ",
                           absl::StrJoin(names, ", ")));
  return std::nullopt;
}

ConfigTable ConfigTable::Table(const char* key) {
  const toml::node* node = state_->Find(key);
  if (node != nullptr && !node->is_table()) {
    Refuse(key, absl::StrCat("expected a table, headed [",
                             state_->FullName(key), "]"));
  }
  return state_->Child(key, node == nullptr ? nullptr : node->as_table());
}

std::vector<ConfigTable> ConfigTable::Tables(const char* key) {
  const toml::node* node = state_->Find(key);
  if (node == nullptr) return {};
  if (node->is_table()) return {state_->Child(key, node->as_table())};
  if (!node->is_array_of_tables()) {
    Refuse(key, absl::StrCat("expected tables, each headed [[",
                             state_->FullName(key), "]]"));
    return {};
  }
  std::vector<ConfigTable> tables;
  for (const toml::node& item : *node->as_array()) {
    tables.push_back(state_->Child(key, item.as_table()));
  }
  return tables;
}

bool ConfigTable::Has(const char* key) const {
  return state_->table != nullptr && state_->table->contains(key);
}

void ConfigTable::Refuse(absl::string_view key, absl::string_view problem) {
  const toml::node* node =
      state_->table == nullptr ? nullptr : state_->table->get(std::string(key));
  const bool plain = Quote(key).size() == key.size() + 2;
  state_->file->status.Update(Error(
      EINVAL, state_->file->path, ":",
      node == nullptr ? state_->line : node->source().begin.line, ": ",
      state_->FullName(plain ? std::string(key) : Quote(key)), ": ", problem));
}

void ConfigTable::RefuseUnknownKeys() {
  if (state_->table == nullptr) return;
  const std::vector<std::string>& known = state_->known_keys;
  for (const auto& entry : *state_->table) {
    const std::string key(entry.first.str());
    if (std::find(known.begin(), known.end(), key) != known.end()) continue;
    Refuse(key,
           absl::StrCat("unknown key; the keys of ",
                        state_->name.empty() ? "the top level" : state_->name,
                        " are ", absl::StrJoin(known, ", ")));
    return;
  }
}

const absl::Status& ConfigTable::status() const { return state_->file->status; }

}  // namespace mrc
