// Deadlines of many objects, at a cost that idle ones do not add to.

#ifndef MRC_ENGINE_TIMER_HEAP_H_
#define MRC_ENGINE_TIMER_HEAP_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/time.h"

namespace mrc {

// An object's place in a TimerHeap, as its member `timer`.
struct TimerSlot {
  Instant due = kNever;  // kNever when it is not in the heap.
  size_t position = 0;
};

// A deadline is only ever brought forward. Most move back with each packet, and
// it is cheaper to let those fire early and be set again.
template <typename T>
class TimerHeap {
 public:
  Instant next() const { return heap_.empty() ? kNever : heap_[0]->timer.due; }

  // So that FireBy does not allocate.
  void Reserve(size_t objects) { heap_.reserve(objects); }

  void FireBy(T& object, Instant due) {
    if (due >= object.timer.due) return;
    if (object.timer.due == kNever) {
      object.timer.position = heap_.size();
      heap_.push_back(&object);
    }
    object.timer.due = due;
    Fix(object.timer.position);
  }

  // Removes and returns an object that is due, or null.
  T* PopDue(Instant now) {
    if (next() > now) return nullptr;
    T* object = heap_[0];
    Cancel(*object);
    return object;
  }

  void Cancel(T& object) {
    if (object.timer.due == kNever) return;
    object.timer.due = kNever;
    const size_t position = object.timer.position;
    heap_[position] = heap_.back();
    heap_.pop_back();
    if (position < heap_.size()) Fix(position);
  }

 private:
  // Moves the object at `at` up or down to where it belongs.
  void Fix(size_t at) {
    T* const object = heap_[at];
    const Instant due = object->timer.due;
    for (; at != 0 && due < heap_[(at - 1) / 2]->timer.due; at = (at - 1) / 2) {
      Put(at, heap_[(at - 1) / 2]);
    }
    for (size_t child = 2 * at + 1; child < heap_.size(); child = 2 * at + 1) {
      if (child + 1 < heap_.size() &&
          heap_[child + 1]->timer.due < heap_[child]->timer.due) {
        ++child;
      }
      if (heap_[child]->timer.due >= due) break;
      Put(at, heap_[child]);
      at = child;
    }
    Put(at, object);
  }
  void Put(size_t at, T* object) {
    heap_[at] = object;
    object->timer.position = at;
  }

  std::vector<T*> heap_;
};

}  // namespace mrc

#endif  // MRC_ENGINE_TIMER_HEAP_H_
