// Devices, ports, GIDs, domains and regions, as libmrc-verbs gives them.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <thread>

#include "api/rig.h"

namespace mrc::test {
namespace {

using VerbsTest = ApiTest;

bool Same(const ibv_gid& a, const ibv_gid& b) {
  return std::memcmp(a.raw, b.raw, sizeof a.raw) == 0;
}

TEST_F(VerbsTest, ListsTheConfiguredDevicesFirstAndOpensNone) {
  int count = 0;
  ibv_device** list = ibv_get_device_list(&count);
  ASSERT_NE(list, nullptr);
  ASSERT_GE(count, 2);
  EXPECT_STREQ(ibv_get_device_name(list[0]), "mrc0");
  EXPECT_STREQ(ibv_get_device_name(list[1]), "mrc1");
  EXPECT_EQ(list[count], nullptr);
  EXPECT_NE(ibv_get_device_guid(list[0]), ibv_get_device_guid(list[1]));
  EXPECT_FALSE(std::filesystem::exists(folder_ + "/run"));
  ibv_free_device_list(list);
}

TEST_F(VerbsTest, HasOneDeviceWithoutAConfiguration) {
  unsetenv("MRC_CONFIG");
  EXPECT_STREQ(Host("mrc0").verbs->device->name, "mrc0");
  EXPECT_EQ(OpenDevice("mrc1"), nullptr);
}

TEST_F(VerbsTest, ABadConfigurationIsNamedAndCanBeMended) {
  int count = 7;
  Configure("planes = 99");
  EXPECT_NULL(ibv_get_device_list(&count), EINVAL, "planes");
  EXPECT_EQ(count, 0);
  Configure("");
  Set("MRC_FAULTS", "nonsense");
  EXPECT_NULL(ibv_get_device_list(nullptr), EINVAL, "MRC_FAULTS");
  unsetenv("MRC_FAULTS");
  EXPECT_NO_THROW(Host());
}

TEST_F(VerbsTest, OptionsTakeThePlaceOfVariables) {
  Set("MRC_DEVICE", "mrc0");
  const char* options[] = {"MRC_DEVICE=mrc1", nullptr};
  ibv_device** list = mrc_ext_get_device_list(options, nullptr);
  ASSERT_NE(list, nullptr);
  EXPECT_STREQ(list[0]->name, "mrc1");
  EXPECT_STREQ(getenv("MRC_DEVICE"), "mrc0");
  ibv_free_device_list(list);
  for (const char* wrong : {"MRC_ENGINES=99", "MRC_DEVISE=a", "MRC_DEVICE"}) {
    options[0] = wrong;
    EXPECT_NULL(mrc_ext_get_device_list(options, nullptr), EINVAL,
                std::string(wrong, 10).c_str());
  }
}

TEST_F(VerbsTest, AFailedOpenLeavesTheDeviceFreeToOpen) {
  Set("MRC_FAULTS", "plane12:down");
  EXPECT_NULL(OpenDevice("mrc0"), EINVAL, "plane12");
  unsetenv("MRC_FAULTS");
  EXPECT_NO_THROW(Host());
}

TEST_F(VerbsTest, ContextsOfOneNameShareADeviceUntilTheLastCloses) {
  auto first = std::make_unique<Host>("mrc0");
  const Host second("mrc0");
  const Host other("mrc1");
  EXPECT_TRUE(Same(first->gid, second.gid));
  EXPECT_FALSE(Same(first->gid, other.gid));
  first.reset();
  Endpoint a(second);
  Endpoint b(other);
  Connect(a, b);
  a.PostWrite(1);
  EXPECT_EQ(AwaitCompletion(a.cq).status, IBV_WC_SUCCESS);
}

TEST_F(VerbsTest, ThreadsCanOpenAndCloseOneHostAtOnce) {
  Set("MRC_HOST", "5");
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (int i = 0; i < 10; ++i) EXPECT_NO_THROW(Host());
    });
  }
}

TEST_F(VerbsTest, HasAnActiveEthernetPortWithFourGidsForEachPlane) {
  Configure("planes = 4");
  const Host host;
  ibv_context* verbs = host.verbs.get();
  ibv_device_attr device{};
  ASSERT_EQ(ibv_query_device(verbs, &device), 0);
  EXPECT_EQ(device.phys_port_cnt, 4);
  EXPECT_EQ(device.node_guid, ibv_get_device_guid(verbs->device));
  ibv_device_attr_ex extended{};
  ASSERT_EQ(ibv_query_device_ex(verbs, nullptr, &extended), 0);
  EXPECT_EQ(extended.phys_port_cnt_ex, 4U);

  for (uint8_t port = 1; port <= 4; ++port) {
    ibv_port_attr attr{};
    ASSERT_EQ(ibv_query_port(verbs, port, &attr), 0);
    EXPECT_EQ(attr.state, IBV_PORT_ACTIVE);
    EXPECT_EQ(attr.link_layer, IBV_LINK_LAYER_ETHERNET);
    EXPECT_EQ(attr.active_mtu, IBV_MTU_4096);
    EXPECT_EQ(attr.gid_tbl_len, 4);
    ibv_gid_entry entry{};
    ASSERT_EQ(ibv_query_gid_ex(verbs, port, 3, &entry, 0), 0);
    EXPECT_TRUE(Same(entry.gid, host.gid));
    EXPECT_EQ(entry.gid_type, IBV_GID_TYPE_ROCE_V2);
    __be16 pkey = 0;
    EXPECT_EQ(ibv_query_pkey(verbs, port, 0, &pkey), 0);
    EXPECT_EQ(pkey, 0xFFFF);
    EXPECT_EQ(ibv_get_pkey_index(verbs, port, pkey), 0);
  }
  std::array<ibv_gid_entry, 16> table{};
  EXPECT_EQ(ibv_query_gid_table(verbs, table.data(), 16, 0), 16);
  EXPECT_EQ(table[15].port_num, 4U);
  EXPECT_EQ(table[15].gid_index, 3U);
  EXPECT_EQ(ibv_query_gid_table(verbs, table.data(), 15, 0), -EINVAL);
}

TEST_F(VerbsTest, TheExportedPortQueryKeepsToTheOlderStruct) {
  const Host host;
  ibv_port_attr attr{};
  attr.port_cap_flags2 = 0xABCD;
  ASSERT_EQ((ibv_query_port)(host.verbs.get(), 1,
                             reinterpret_cast<_compat_ibv_port_attr*>(&attr)),
            0);
  EXPECT_EQ(attr.link_layer, IBV_LINK_LAYER_ETHERNET);
  EXPECT_EQ(attr.port_cap_flags2, 0xABCD);
}

TEST_F(VerbsTest, RefusesBadArguments) {
  const Host host;
  ibv_context* verbs = host.verbs.get();
  ibv_port_attr port{};
  ibv_gid_entry entry{};
  ibv_async_event event{};
  __be16 pkey = 0;
  EXPECT_ERRNO(ibv_query_port(verbs, 0, &port), EINVAL, "ports 1 to 8");
  EXPECT_ERRNO(ibv_query_port(verbs, 9, &port), EINVAL, "no port 9");
  EXPECT_ERRNO(ibv_query_device(verbs, nullptr), EINVAL, "attr is NULL");
  EXPECT_MINUS_ONE(ibv_query_gid(verbs, 1, 4, &entry.gid), EINVAL, "index 4");
  EXPECT_MINUS_ONE(ibv_query_gid(verbs, 1, -1, &entry.gid), EINVAL, "index -1");
  EXPECT_MINUS_ONE(ibv_query_gid(nullptr, 1, 0, &entry.gid), EINVAL, "context");
  EXPECT_ERRNO(ibv_query_gid_ex(verbs, 1, 0, &entry, 1), EINVAL, "flags");
  EXPECT_MINUS_ONE(ibv_query_pkey(verbs, 1, 1, &pkey), EINVAL, "index 1");
  EXPECT_MINUS_ONE(ibv_get_pkey_index(verbs, 1, 7), ENOENT, "0xffff");
  EXPECT_MINUS_ONE(ibv_get_async_event(nullptr, &event), EINVAL, "context");
  EXPECT_NULL(ibv_open_device(nullptr), EINVAL, "device is NULL");
  EXPECT_MINUS_ONE(ibv_close_device(nullptr), EINVAL, "NULL");
  EXPECT_NULL(ibv_alloc_pd(nullptr), EINVAL, "context is NULL");
  EXPECT_ERRNO(ibv_dealloc_pd(nullptr), EINVAL, "NULL");
  EXPECT_NULL(ibv_reg_mr(nullptr, &pkey, 1, 0), EINVAL, "pd is NULL");
  EXPECT_ERRNO(ibv_dereg_mr(nullptr), EINVAL, "NULL");
}

TEST_F(VerbsTest, SaysWhatItDoesNotSupport) {
  const Host host;
  ibv_context* verbs = host.verbs.get();
  EXPECT_NULL(ibv_import_pd(verbs, 1), EOPNOTSUPP, "ibv_import_pd");
  EXPECT_NULL(ibv_import_mr(host.pd.get(), 1), EOPNOTSUPP, "ibv_import_mr");
}

TEST_F(VerbsTest, ItsHandleGivesEveryFunctionThatProgramsFetchByVersion) {
  void* library = dlopen("libmrc-verbs.so", RTLD_NOW | RTLD_NOLOAD);
  ASSERT_NE(library, nullptr);
  EXPECT_EQ(dlvsym(library, "ibv_open_device", "IBVERBS_1.1"),
            reinterpret_cast<void*>(&ibv_open_device));
  for (const auto& [name, version] :
       {std::pair{"ibv_destroy_comp_channel", "IBVERBS_1.0"},
        {"ibv_fork_init", "IBVERBS_1.1"},
        {"ibv_ack_async_event", "IBVERBS_1.1"},
        {"ibv_event_type_str", "IBVERBS_1.1"},
        {"ibv_modify_qp", "IBVERBS_1.1"},
        {"ibv_reg_mr_iova2", "IBVERBS_1.8"},
        {"ibv_query_ece", "IBVERBS_1.10"},
        {"ibv_reg_dmabuf_mr", "IBVERBS_1.12"}}) {
    EXPECT_NE(dlvsym(library, name, version), nullptr) << name;
  }
  dlclose(library);
}

class RegionTest : public ApiTest {
 protected:
  ibv_mr* Register(void* address, size_t size, unsigned access) const {
    return ibv_reg_mr(host_.pd.get(), address, size, access);
  }

  const size_t page_ = getpagesize();
  Host host_;
  Pages memory_{3 * page_, FarAway()};
  uint8_t* const middle_ = memory_.data() + page_;
};

TEST_F(RegionTest, RefusesARangeWithAHole) {
  ASSERT_EQ(munmap(middle_, page_), 0);
  EXPECT_NULL(Register(memory_.data(), 3 * page_, 0), EFAULT, "not mapped");
  EXPECT_NULL(Register(middle_ - 1, 2, 0), EFAULT, "not mapped");
  EXPECT_NULL(Register(nullptr, 1, 0), EFAULT, "not mapped");
  EXPECT_NULL(Register(memory_.data(), SIZE_MAX, 0), EFAULT, "address space");
  EXPECT_NO_THROW(Own(Register(memory_.data(), page_, kWritable)));
}

TEST_F(RegionTest, RefusesAccessThatTheMappingForbids) {
  ASSERT_EQ(mprotect(middle_, page_, PROT_READ), 0);
  EXPECT_NULL(Register(memory_.data(), 3 * page_, kWritable), EFAULT,
              "read-only");
  EXPECT_NO_THROW(Own(Register(memory_.data(), 3 * page_, 0)));
  ASSERT_EQ(mprotect(middle_, page_, PROT_NONE), 0);
  EXPECT_NULL(Register(memory_.data(), 3 * page_, 0), EFAULT, "not readable");
}

TEST_F(RegionTest, RefusesARangePastTheEndOfItsFile) {
  if (madvise(middle_, page_, MADV_POPULATE_READ) != 0) {
    GTEST_SKIP() << "needs Linux 5.14";
  }
  const int file = memfd_create("short", 0);
  ASSERT_EQ(ftruncate(file, static_cast<off_t>(page_)), 0);
  ASSERT_EQ(mmap(middle_, 2 * page_, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_FIXED, file, 0),
            middle_);
  close(file);
  EXPECT_NULL(Register(middle_, page_ + 1, kWritable), EFAULT, "end of its");
  EXPECT_NO_THROW(Own(Register(middle_, page_, kWritable)));
}

TEST_F(RegionTest, ChecksAccessFlags) {
  EXPECT_NULL(Register(middle_, 1, IBV_ACCESS_REMOTE_WRITE), EINVAL,
              "LOCAL_WRITE");
  EXPECT_NULL(Register(middle_, 1, 1 << 15), EINVAL, "0x8000");
  EXPECT_NULL(Register(nullptr, 1, IBV_ACCESS_ON_DEMAND), EFAULT, "SIZE_MAX");
  EXPECT_NULL(ibv_reg_mr_iova(host_.pd.get(), middle_, 2, UINT64_MAX, 0),
              EINVAL, "iova");
  EXPECT_NO_THROW(
      Own(Register(middle_, 1, kWritable | IBV_ACCESS_RELAXED_ORDERING)));
}

TEST_F(RegionTest, IsAddressedByItsIova) {
  constexpr uint64_t kIova = 0x7000;
  const auto mr =
      Own(ibv_reg_mr_iova(host_.pd.get(), middle_, page_, kIova, kWritable));
  Endpoint a(host_);
  Endpoint b(host_);
  Connect(a, b);
  a.peer.memory = kIova + 5;
  a.peer.rkey = mr->rkey;
  a.memory.data()[0] = 77;
  a.PostWrite(1);
  EXPECT_EQ(AwaitCompletion(a.cq).status, IBV_WC_SUCCESS);
  EXPECT_EQ(middle_[5], 77);
}

}  // namespace
}  // namespace mrc::test
