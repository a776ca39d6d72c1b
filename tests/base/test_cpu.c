/* Counting cores and memory, with control groups on a made-up file system; and the floating-point
 * mode. */
#define _GNU_SOURCE /* sched_setaffinity, nftw */

#include <float.h>
#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "backend/cpu/kernels/kernels.h"
#include "base/cgroup.h"
#include "support/testing.h"

static int make_root(void **state) {
    *state = strdup("cgroup-root-XXXXXX");
    return *state && mkdtemp(*state) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_root(void **state) {
    int status = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return status;
}

static void put(const char *root, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

#define V2_MOUNT "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"

static void version_2_takes_the_tightest_ancestor(void **state) {
    const char *root = *state;
    put(root, "proc/self/cgroup", "0::/jobs/mine\n");
    put(root, "proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" V2_MOUNT);
    put(root, "sys/fs/cgroup/jobs/other/cpu.max", "100000 100000\n");
    put(root, "sys/fs/cgroup/jobs/mine/cpu.max", "max 100000\n");
    assert_int_equal(cgroup_cpu_limit(root), INT_MAX);
    put(root, "sys/fs/cgroup/jobs/mine/cpu.max", "400000 100000\n");
    assert_int_equal(cgroup_cpu_limit(root), 4);
    put(root, "sys/fs/cgroup/jobs/cpu.max", "125000 50000\n");
    assert_int_equal(cgroup_cpu_limit(root), 3);
    put(root, "sys/fs/cgroup/cpu.max", "1000 100000\n");
    assert_int_equal(cgroup_cpu_limit(root), 1);
}

/* As in a container, which sees only its own group, mounted at the top. */
static void version_1_follows_the_cpu_controller(void **state) {
    const char *root = *state;
    put(root, "proc/self/cgroup", "5:cpuset:/box/1\n4:cpu,cpuacct:/box/1\n0::/\n");
    put(root, "proc/self/mountinfo",
        "31 23 0:27 /box/1 /sets ro - cgroup cgroup rw,cpuset\n"
        "32 23 0:28 /box/1 /cpu\\040time ro master:9 - cgroup cgroup rw,cpu,cpuacct\n");
    put(root, "sets/cpu.cfs_quota_us", "100000\n");
    put(root, "sets/cpu.cfs_period_us", "100000\n");
    put(root, "cpu time/cpu.cfs_quota_us", "-1\n");
    put(root, "cpu time/cpu.cfs_period_us", "100000\n");
    assert_int_equal(cgroup_cpu_limit(root), INT_MAX);
    put(root, "cpu time/cpu.cfs_quota_us", "150000\n");
    assert_int_equal(cgroup_cpu_limit(root), 2);
    put(root, "proc/self/cgroup", "4:cpu,cpuacct:/box/10\n");
    assert_int_equal(cgroup_cpu_limit(root), INT_MAX);
}

static void what_cannot_be_read_is_no_limit(void **state) {
    const char *root = *state;
    assert_int_equal(cgroup_cpu_limit(root), INT_MAX);
    put(root, "proc/self/cgroup", "nonsense\n\n0::/");
    assert_int_equal(cgroup_cpu_limit(root), INT_MAX);

    char mounts[10000];
    snprintf(mounts, sizeof mounts, "1 2\n%9000s\n" V2_MOUNT, "overlay");
    put(root, "proc/self/mountinfo", mounts);
    const char *quotas[] = {"", "2", "200000 0", "a b", "99999999999999999999999 1"};
    for (int i = 0; i < LENGTH(quotas); i++) {
        put(root, "sys/fs/cgroup/cpu.max", quotas[i]);
        assert_int_equal(cgroup_cpu_limit(root), INT_MAX);
    }
    put(root, "sys/fs/cgroup/cpu.max", "200000 100000");
    assert_int_equal(cgroup_cpu_limit(root), 2);
}

enum { MB = 1 << 20 };

/* Limits here are multiples of 128, of which one part is set aside for the kernel. */
static void memory_in_version_2_leaves_out_cached_files(void **state) {
    const char *root = *state;
    put(root, "proc/self/cgroup", "0::/jobs/mine\n");
    put(root, "proc/self/mountinfo", V2_MOUNT);
    put(root, "sys/fs/cgroup/jobs/mine/memory.max", "max\n");
    put(root, "sys/fs/cgroup/jobs/mine/memory.stat",
        "anon 1200\nfile 9000\ninactive_anon 1000\nactive_anon 200\ninactive_file 9000\n"
        "unevictable 30\n");
    assert_int_equal(cgroup_memory_room(root), INT64_MAX);
    put(root, "sys/fs/cgroup/jobs/mine/memory.max", "12800\n");
    assert_int_equal(cgroup_memory_room(root), 12700 - 1230);
    put(root, "sys/fs/cgroup/jobs/memory.max", "128000\n"); /* larger, but other jobs fill it */
    put(root, "sys/fs/cgroup/jobs/memory.stat", "active_anon 126000\nunevictable -5\n\nx");
    assert_int_equal(cgroup_memory_room(root), 1000);
    put(root, "sys/fs/cgroup/jobs/memory.stat", "active_anon 99999999999999999999\nunevictable 7");
    assert_int_equal(cgroup_memory_room(root), 0);
    assert_int_equal(cgroup_cpu_limit(root), INT_MAX);
}

static void memory_in_version_1_counts_descendants(void **state) {
    const char *root = *state;
    put(root, "proc/self/cgroup", "5:memory:/box\n4:cpu:/other\n");
    put(root, "proc/self/mountinfo", "31 23 0:27 / /memory rw - cgroup cgroup rw,memory\n");
    put(root, "memory/other/memory.limit_in_bytes", "128\n");
    put(root, "memory/box/memory.limit_in_bytes", "9223372036854771712\n");
    put(root, "memory/box/memory.stat", "active_anon 5\ntotal_active_anon 700\ntotal_cache 900\n");
    assert_int_equal(cgroup_memory_room(root), INT64_MAX);
    put(root, "memory/box/memory.limit_in_bytes", "12800\n");
    assert_int_equal(cgroup_memory_room(root), 12000);
}

static void blocks_past_the_memory_limit_are_refused(void **state) {
    const char *root = *state;
    put(root, "proc/self/cgroup", "0::/\n");
    put(root, "proc/self/mountinfo", V2_MOUNT);
    put(root, "sys/fs/cgroup/memory.max", "67108864\n");
    gy_allocator limited = cgroup_allocator(root);
    error e = {0};
    void *fitting = memory_new(&limited, 32 * MB, &e);
    assert_non_null(fitting);
    put(root, "sys/fs/cgroup/memory.stat", "active_anon 33554432\n");
    assert_null(memory_new(&limited, 32 * MB, &e));
    assert_int_equal(e.status, GY_OUT_OF_MEMORY);
    assert_non_null(strstr(e.message, "cgroup"));

    /* Smaller blocks are not all checked, but one is refused before they have used up the margin.
       The first block is still held, so that these cannot reuse its pages. */
    put(root, "sys/fs/cgroup/memory.stat", "active_anon 67108864\n");
    void *blocks[64];
    int count = 0;
    while (count < LENGTH(blocks) && (blocks[count] = memory_new(&limited, MB / 4, &e))) count++;
    assert_in_range(count, 0, LENGTH(blocks) - 1);
    while (count > 0) memory_free(&limited, blocks[--count]);
    memory_free(&limited, fitting);
}

TEST(the_count_is_at_most_omp_num_threads) {
    assert_int_equal(unsetenv("OMP_NUM_THREADS"), 0);
    int cores = cpu_count();
    const struct {
        const char *text;
        int threads;
    } cases[] = {{"1", 1},    {" 1,8", 1},  {"100000", cores}, {"99999999999999999999", cores},
                 {"", cores}, {"0", cores}, {"-1", cores},     {"all", cores}};
    for (int i = 0; i < LENGTH(cases); i++) {
        assert_int_equal(setenv("OMP_NUM_THREADS", cases[i].text, 1), 0);
        assert_int_equal(cpu_count(), cases[i].threads);
    }
}

TEST(the_count_follows_affinity) {
#if defined(__linux__)
    assert_int_equal(unsetenv("OMP_NUM_THREADS"), 0);
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_int_equal(cpu_count(), size_min(CPU_COUNT(&all), cgroup_cpu_limit("")));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    int count = cpu_count();
    sched_setaffinity(0, sizeof all, &all);
    assert_int_equal(count, 1);
#else
    skip();
#endif
}

TEST(supported_sets_have_float_kernels) {
    assert_true(cpu_supports(ISA_PORTABLE));
    assert_false(cpu_supports(ISA_NEON) && cpu_supports(ISA_AVX2));
    const char *names[ISA_COUNT] = {"portable", "neon", "avx2", "avx512"};
    for (cpu_isa isa = 0; isa < ISA_COUNT; isa++) {
        assert_string_equal(cpu_isa_name(isa), names[isa]);
        assert_null(kernels_for(isa, GY_I32));
        if (!cpu_supports(isa)) continue;
        assert_non_null(kernels_for(isa, GY_F32));
        assert_non_null(kernels_for(isa, GY_F64));
    }
}

TEST(denormals_are_flushed_on_request) {
    cpu_float_mode usual = cpu_get_float_mode(), flushing = cpu_flushing_denormals(usual);
    if (!cpu_supports(ISA_AVX2) && flushing == usual) skip();
    volatile float least = FLT_MIN, kept = least / 2;
    cpu_set_float_mode(flushing);
    volatile float made = least / 2, read = kept * 4;
    cpu_set_float_mode(usual);
    assert_true(made == 0 && read == 0);
    assert_true(least / 2 > 0);
    assert_int_equal(cpu_get_float_mode(), usual);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(version_2_takes_the_tightest_ancestor, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(version_1_follows_the_cpu_controller, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(what_cannot_be_read_is_no_limit, make_root, remove_root),
        cmocka_unit_test_setup_teardown(memory_in_version_2_leaves_out_cached_files, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(memory_in_version_1_counts_descendants, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(blocks_past_the_memory_limit_are_refused, make_root,
                                        remove_root),
        cmocka_unit_test(the_count_is_at_most_omp_num_threads),
        cmocka_unit_test(the_count_follows_affinity),
        cmocka_unit_test(supported_sets_have_float_kernels),
        cmocka_unit_test(denormals_are_flushed_on_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
