/* The cache on real mounts: a small tmpfs, and a FUSE filesystem that can fail or hang. */
#define FUSE_USE_VERSION 31
#include "core/util/scope.h"
#include "tests/unit/cache_fixture.h"

#include <fuse.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Shared with the process that serves the faulty filesystem. */
static struct {
	atomic_bool failing, hanging;
	atomic_uint reads;
} * faults;

/* Evaluates to the reply to a request. */
#define SERVE(call) (strike() ? -EIO : reply(call))

static bool strike(void)
{
	while (faults->hanging)
		g_usleep(10000);
	return faults->failing;
}

static int reply(ssize_t result)
{
	return result < 0 ? -errno : (int)result;
}

static const char *beneath(const char *path)
{
	return path[1] ? path + 1 : ".";
}

static int serve_getattr(const char *path, struct stat *status, struct fuse_file_info *file)
{
	return SERVE(lstat(beneath(path), status));
}

static int serve_mkdir(const char *path, mode_t mode)
{
	return SERVE(mkdir(beneath(path), mode));
}

static int serve_create(const char *path, mode_t mode, struct fuse_file_info *file)
{
	int fd = SERVE(open(beneath(path), file->flags, mode));

	file->fh = fd;
	return MIN(fd, 0);
}

static int serve_open(const char *path, struct fuse_file_info *file)
{
	return serve_create(path, 0, file);
}

static int serve_release(const char *path, struct fuse_file_info *file)
{
	return close((int)file->fh);
}

static int serve_read(const char *path, char *bytes, size_t size, off_t offset,
		      struct fuse_file_info *file)
{
	faults->reads += size >= 64 * CK_KIB;
	return SERVE(pread((int)file->fh, bytes, size, offset));
}

static int serve_write(const char *path, const char *bytes, size_t size, off_t offset,
		       struct fuse_file_info *file)
{
	return SERVE(pwrite((int)file->fh, bytes, size, offset));
}

/* Mounts "faulty", whose files really lie in "sound". */
static pid_t mount_faulty(void)
{
	static const struct fuse_operations operations = {
		.getattr = serve_getattr,
		.mkdir = serve_mkdir,
		.create = serve_create,
		.open = serve_open,
		.release = serve_release,
		.read = serve_read,
		.write = serve_write,
	};
	struct fuse_args arguments = FUSE_ARGS_INIT(1, ((char *[]){"faulty", NULL}));
	struct stat plain, mounted;

	g_assert_no_errno(mkdir("faulty", 0700) | mkdir("sound", 0700) | stat(".", &plain));
	pid_t server = fork();
	if (server == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		struct fuse *fuse = fuse_new(&arguments, &operations, sizeof(operations), NULL);
		_exit(fuse_mount(fuse, "faulty") || chdir("sound") || fuse_loop(fuse));
	}
	while (stat("faulty", &mounted) != 0 || mounted.st_dev == plain.st_dev) {
		g_assert_cmpint(waitpid(server, NULL, WNOHANG), ==, 0);
		g_usleep(10000);
	}
	return server;
}

static void unmount_faulty(pid_t server)
{
	g_assert_no_errno(umount2("faulty", MNT_DETACH));
	kill(server, SIGKILL);
	waitpid(server, NULL, 0);
}

static void await_recovery(ck_cache *cache, size_t disk)
{
	while (!ck_cache_disk_status(cache, disk).healthy)
		g_usleep(20000);
}

/* The disk's share moves to the other directory, and comes back when the fault ends. */
static void check_outage(atomic_bool *fault)
{
	pid_t server = mount_faulty();
	fill("faulty,other", 0, 0, 24);
	ck_cache *cache = open_cache("faulty,other", 0);
	size_t elsewhere = 0;

	for (uint64_t number = 0; number < 24; number++)
		elsewhere += ck_cache_disk_of(cache, &(struct ck_place){.home = number}) * CHUNKS;
	*fault = true;
	g_assert_cmpuint(read_homes(cache, 0, 24), ==, elsewhere);
	write_homes(cache, 100, 120);
	g_assert_cmpuint(ck_cache_disk_status(cache, 0).errors, >, 0);
	g_assert_false(ck_cache_disk_status(cache, 0).healthy);
	g_assert_cmpuint(read_homes(cache, 100, 120), >, 0);

	*fault = false;
	await_recovery(cache, 0);
	g_assert_cmpuint(read_homes(cache, 0, 24), ==, 24 * CHUNKS);
	ck_cache_free(cache);
	unmount_faulty(server);
}

static void test_failing_disk(void)
{
	check_outage(&faults->failing);
}

static void test_hung_disk(void)
{
	check_outage(&faults->hanging);
}

static void test_writes_to_hung_disk(void)
{
	pid_t server = mount_faulty();
	ck_cache *cache = open_cache("faulty", 0);

	faults->hanging = true;
	write_homes(cache, 0, 20);
	g_assert_cmpuint(read_homes(cache, 0, 1), ==, CHUNKS);
	faults->hanging = false;
	await_recovery(cache, 0);
	g_assert_cmpuint(read_homes(cache, 19, 20), ==, 0);
	while (count_cached("sound", 19, 20) < CHUNKS)
		write_homes(cache, 19, 20);
	ck_cache_free(cache);
	unmount_faulty(server);
}

static void test_prefetch(void)
{
	pid_t server = mount_faulty();
	fill("sound", 0, 0, 1);
	ck_cache *cache = open_cache("faulty", 0);

	faults->reads = 0;
	ck_cache_prefetch(cache, &(struct ck_place){.size = CHUNKS * CHUNK}, 1);
	while (!faults->reads)
		g_usleep(1000);
	g_assert_cmpuint(read_homes(cache, 0, 1), ==, CHUNKS);
	ck_cache_free(cache);
	unmount_faulty(server);
}

/* This filesystem reports holes as data. */
static void test_probe_without_holes(void)
{
	pid_t server = mount_faulty();
	g_autoptr(home) sparse = make_home(0, CHUNK);
	ck_cache *cache = open_cache("faulty", 0);

	sparse->items[5].found = true;
	ck_cache_write(cache, sparse->items, CHUNKS);
	ck_cache_flush(cache);
	ck_cache_probe(cache, sparse->items, CHUNKS);
	for (size_t i = 0; i < CHUNKS; i++)
		g_assert_cmpint(sparse->items[i].found, ==, i != 5);
	ck_cache_free(cache);
	unmount_faulty(server);
}

static uint64_t available(const char *path)
{
	struct statvfs disk;

	g_assert_no_errno(statvfs(path, &disk));
	return disk.f_bavail * disk.f_frsize;
}

static void test_full_disk(void)
{
	g_assert_no_errno(mkdir("small", 0700));
	g_assert_no_errno(mount("none", "small", "tmpfs", 0, "size=20m,mode=700"));
	fill("small", 0, 0, 40);
	g_assert_cmpuint(available("small"), >=, 2 * CK_MIB - 64 * CK_KIB);
	g_assert_cmpuint(count_cached("small", 36, 40), ==, 4 * CHUNKS);

	/* Other files take all that the cache leaves, until it has given up everything. */
	ck_cache *cache = open_cache("small", 0);
	int hog = open("small/hog", O_WRONLY | O_CREAT, 0600);
	static const uint8_t block[4096];
	for (uint64_t number = 50; !ck_cache_disk_status(cache, 0).full; number++) {
		while (write(hog, block, sizeof(block)) > 0)
			continue;
		write_homes(cache, number, number + 1);
	}
	write_homes(cache, 100, 101);
	g_assert_cmpuint(ck_cache_disk_status(cache, 0).used, ==, 0);
	g_assert_true(ck_cache_disk_status(cache, 0).healthy);
	g_assert_cmpuint(read_homes(cache, 100, 101), ==, 0);

	g_assert_no_errno(ftruncate(hog, 0) | close(hog));
	write_homes(cache, 100, 101);
	ck_cache_free(cache);
	g_assert_cmpuint(count_cached("small", 100, 101), ==, CHUNKS);
	g_assert_no_errno(umount("small"));
}

static void test_missing_disk(void)
{
	g_assert_true(g_file_set_contents("gone", "", 0, NULL));
	g_autoptr(ck_cache) cache = open_cache("gone/cache,other", 0);

	write_homes(cache, 0, 8);
	g_assert_cmpuint(read_homes(cache, 0, 8), ==, 8 * CHUNKS);
	g_assert_false(ck_cache_disk_status(cache, 0).healthy);
	g_assert_no_errno(unlink("gone"));
	await_recovery(cache, 0);
}

static bool write_text(const char *path, const char *text)
{
	CK_AUTO_FD int fd = open(path, O_WRONLY);

	return ck_io_write(fd, text, strlen(text), CK_IO_STREAM);
}

/* Mounts in a namespace of its own vanish with the process, however it ends. */
static bool isolate_mounts(void)
{
	g_autofree char *user = g_strdup_printf("0 %u 1", geteuid());
	g_autofree char *group = g_strdup_printf("0 %u 1", getegid());
	bool isolated = unshare(CLONE_NEWNS) == 0 || (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
						      write_text("/proc/self/setgroups", "deny") &&
						      write_text("/proc/self/uid_map", user) &&
						      write_text("/proc/self/gid_map", group));

	return isolated && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
	       access("/dev/fuse", R_OK | W_OK) == 0;
}

int main(int argc, char **argv)
{
	if (!isolate_mounts()) {
		perror("these tests need a mount namespace and /dev/fuse");
		return getenv("CI") ? 1 : 77;
	}
	faults = mmap(NULL, sizeof(*faults), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(failing_disk);
	ADD_TEST(hung_disk);
	ADD_TEST(writes_to_hung_disk);
	ADD_TEST(prefetch);
	ADD_TEST(probe_without_holes);
	ADD_TEST(full_disk);
	ADD_TEST(missing_disk);
	return g_test_run();
}
