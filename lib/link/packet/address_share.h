// One device's share of an address that several processes may use.

#ifndef MRC_LINK_PACKET_ADDRESS_SHARE_H_
#define MRC_LINK_PACKET_ADDRESS_SHARE_H_

#include <list>
#include <string>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "os/descriptor.h"

namespace mrc::packet {

// A claim is the name of an abstract Unix socket. Like an address, that belongs
// to a network namespace, and it ends with its process.
class AddressShare {
 public:
  // Claims the lowest free run of `blocks` blocks of QP numbers.
  static absl::StatusOr<AddressShare> Claim(const IpAddress& address,
                                            int blocks);

  // Claims the same blocks at another address.
  absl::Status Extend(const IpAddress& address);

  int first_block() const { return first_block_; }
  // Whether this device is the one that answers QP 2. It becomes so if no other
  // is, and stays so. A system call if it is not.
  bool Lead();

 private:
  // A child of fork closes its copy, or the name would outlast the parent.
  class NameHolder {
   public:
    NameHolder();
    ~NameHolder();
    // False, with errno set, if it cannot.
    bool Take(const std::string& name);

   private:
    Descriptor socket_;
  };

  explicit AddressShare(const IpAddress& address);

  std::string prefix_;
  int first_block_ = 0;
  int blocks_ = 0;
  // The first is for QP 2.
  std::list<NameHolder> holders_;
  std::list<NameHolder> elsewhere_;
  bool leads_ = false;
};

}  // namespace mrc::packet

#endif  // MRC_LINK_PACKET_ADDRESS_SHARE_H_
