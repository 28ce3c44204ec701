// Growing Abseil's hash tables without risk.

#ifndef MRC_BASE_MAKE_ROOM_H_
#define MRC_BASE_MAKE_ROOM_H_

#include <utility>

namespace mrc {

// Returns `table`, which can then take one more element without allocating. A
// table that runs out of memory as it grows by itself is left corrupt.
template <typename Table>
Table& MakeRoom(Table& table) {
  if (2 * table.size() >= table.capacity()) {
    // A smaller one would allocate to clear out what was erased.
    Table larger(3 * table.size() + 31);
    larger.merge(table);
    table = std::move(larger);
  }
  return table;
}

}  // namespace mrc

#endif  // MRC_BASE_MAKE_ROOM_H_
