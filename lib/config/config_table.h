// Typed reads from a TOML file, with errors that name the file and the line.

#ifndef MRC_CONFIG_CONFIG_TABLE_H_
#define MRC_CONFIG_CONFIG_TABLE_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mrc {

// One table of a file. A read gives nothing if its key is absent or its value
// is wrong. The tables of a file share one status, which keeps the first error.
class ConfigTable {
 public:
  // The file's top level. `source` is what gave the path, for errors.
  static absl::StatusOr<ConfigTable> Load(const std::string& path,
                                          const char* source = "MRC_CONFIG");

  std::optional<bool> Boolean(const char* key);
  std::optional<int> Integer(const char* key, int min, int max);
  std::optional<std::string> Text(const char* key);
  // A number is given as its text.
  std::optional<std::string> TextOrNumber(const char* key);
  std::vector<std::string> TextList(const char* key);
  std::vector<int> IntegerList(const char* key, int min, int max);
  // The index of the value in `names`, whatever its letter case.
  std::optional<int> Choice(const char* key,
                            std::initializer_list<const char*> names);
  // Empty if absent.
  ConfigTable Table(const char* key);
  // The [[key]] tables, or the one [key].
  std::vector<ConfigTable> Tables(const char* key);

  bool Has(const char* key) const;
  // Records an error at the key's line, or the table's if the key is absent.
  void Refuse(absl::string_view key, absl::string_view problem);
  // Records an error for a key that no read has asked for.
  void RefuseUnknownKeys();
  const absl::Status& status() const;

 private:
  // Keeps toml++, which is slow to compile, out of this header.
  struct State;

  explicit ConfigTable(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

// Keeps the field's default if there is no value.
template <typename Field, typename Value>
void Set(Field& field, const std::optional<Value>& value) {
  if (value) field = static_cast<Field>(*value);
}

}  // namespace mrc

#endif  // MRC_CONFIG_CONFIG_TABLE_H_
