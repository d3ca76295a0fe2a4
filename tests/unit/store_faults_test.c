/* The layer above the backends, and the directory backend, when things go wrong. */
#include "core/store/directory.h"
#include "core/util/clock.h"
#include "tests/unit/remove_tree.h"

#include <glib/gstdio.h>
#include <utime.h>

/*
 * A directory whose calls meet one letter of the script each: '.' works, 'f' fails, 'l' works but
 * loses its reply, 'g' garbles its reply, 'o' overwrites, and 'd' is denied.
 */
struct scripted {
	struct ck_backend backend;
	struct ck_backend *real;
	const char *script;
	char *parent;
	ck_store *store;
	GBytes *ours, *theirs;
	GError *error;
};

static char next_step(struct ck_backend *backend, GError **error)
{
	struct scripted *self = (struct scripted *)backend;
	char step = *self->script ? *self->script++ : '.';

	if (step == 'f' || step == 'd')
		return ck_fail(error, step == 'f' ? EAGAIN : EACCES, "scripted");
	return step;
}

static struct ck_backend *real(struct ck_backend *backend)
{
	return ((struct scripted *)backend)->real;
}

static GBytes *scripted_get(struct ck_backend *backend, const char *name, uint64_t offset,
			    size_t size, GError **error)
{
	char step = next_step(backend, error);

	if (step == 'g')
		return g_bytes_new_static("garbled", 7);
	return step ? real(backend)->ops->get(real(backend), name, offset, size, error) : NULL;
}

static bool scripted_create(struct ck_backend *backend, const char *name, GBytes *bytes,
			    GError **error)
{
	const struct ck_backend_ops *ops = real(backend)->ops;
	char step = next_step(backend, error);

	if (step != 'l')
		return step &&
		       (step == 'o' ? ops->put : ops->create)(real(backend), name, bytes, error);
	ops->create(real(backend), name, bytes, NULL);
	return ck_fail(error, EAGAIN, "lost");
}

static bool scripted_list(struct ck_backend *backend, const char *folder, const char *cursor,
			  ck_page *page, GError **error)
{
	char step = next_step(backend, error);

	if (!step || !real(backend)->ops->list(real(backend), folder, cursor, page, error))
		return false;
	if (step == 'g')
		((struct ck_object *)page->objects->pdata[0])->name[strlen(folder) + 1] = '9';
	return true;
}

static bool scripted_delete(struct ck_backend *backend, const char *const *names, size_t count,
			    GError **error)
{
	return real(backend)->ops->delete (real(backend), names, count, error);
}

static void scripted_destroy(struct ck_backend *backend)
{
	real(backend)->ops->destroy(real(backend));
}

static void set_up(struct scripted *self, const void *options)
{
	static const struct ck_backend_ops ops = {
		.get = scripted_get,
		.put = scripted_create,
		.create = scripted_create,
		.list = scripted_list,
		.delete = scripted_delete,
		.destroy = scripted_destroy,
		.needs_sweep = true,
	};
	char *parent = g_dir_make_tmp("ckptfs-store-XXXXXX", NULL);
	g_autofree char *directory = g_build_filename(parent, "new/repo", NULL);

	*self = (struct scripted){
		.parent = parent,
		.backend = {.ops = &ops, .location = "scripted"},
		.real = ck_directory_backend_new(directory),
		.script = "",
		.ours = g_bytes_new_static("ours", 4),
		.theirs = g_bytes_new_static("theirs", 6),
	};
	self->store = ck_store_new(&self->backend, options);
	g_assert_true(self->real->ops->prepare(self->real, NULL));
}

static void tear_down(struct scripted *self, const void *options)
{
	g_assert_cmpstr(self->script, ==, "");
	g_assert_no_error(self->error);
	ck_store_free(self->store);
	remove_tree(self->parent);
	g_free(self->parent);
	g_bytes_unref(self->ours);
	g_bytes_unref(self->theirs);
}

static void assert_failed(struct scripted *self, bool succeeded, int code)
{
	g_assert_false(succeeded);
	g_assert_error(self->error, CK_ERROR, code);
	g_clear_error(&self->error);
}

static bool create(struct scripted *self, const char *script, const char *name, GBytes *bytes)
{
	self->script = script;
	return ck_store_create(self->store, name, bytes, &self->error);
}

static void assert_only(struct scripted *self, const char *script, const char *name)
{
	self->script = script;

	g_autoptr(GPtrArray) objects = ck_store_list(self->store, "log", &self->error);
	g_assert_no_error(self->error);
	g_assert_cmpuint(objects->len, ==, 1);
	g_assert_cmpstr(((struct ck_object *)objects->pdata[0])->name, ==, name);
}

static char *path_of(struct scripted *self, const char *name)
{
	return g_build_filename(self->real->directory, name, NULL);
}

static void test_retries(struct scripted *self, const void *options)
{
	g_assert_true(create(self, "ff.", "a", self->ours));
	assert_failed(self, create(self, "d", "b", self->ours), EACCES);
	ck_store_set_retry_time(self->store, 0);
	assert_failed(self, create(self, "f", "b", self->ours), EHOSTUNREACH);
	ck_store_set_offline(self->store, true);
	assert_failed(self, create(self, "", "b", self->ours), EHOSTUNREACH);

	struct ck_store_counters counters = ck_store_counters(self->store);
	g_assert_cmpuint(counters.puts, ==, 5);
	g_assert_cmpuint(counters.retries, ==, 2);
	g_assert_cmpuint(counters.errors, ==, 2);
	g_assert_cmpuint(counters.bytes_sent, ==, 5 * g_bytes_get_size(self->ours));
}

static void test_lost_replies(struct scripted *self, const void *options)
{
	g_assert_true(create(self, "", "taken", self->theirs));
	assert_failed(self, create(self, ".", "taken", self->ours), EEXIST);
	g_assert_cmpuint(ck_store_counters(self->store).gets, ==, 0);

	assert_failed(self, create(self, "l...", "taken", self->ours), EEXIST);
	g_assert_true(create(self, "l..", "a", self->ours));
	g_assert_true(create(self, "l.fg.", "b", self->ours));
	assert_failed(self, create(self, "l.d", "c", self->ours), EACCES);
}

static void test_garbled_listings(struct scripted *self, const void *options)
{
	self->backend.unprotected = true;
	g_assert_true(create(self, "", "log/1", self->ours));
	assert_only(self, "g..", "log/1");
	assert_only(self, "g.", "log/1");

	uint64_t before = ck_store_counters(self->store).lists;
	assert_only(self, "", "log/1");
	g_assert_cmpuint(ck_store_counters(self->store).lists, ==, before + 1);
}

static void test_prepare(struct scripted *self, const void *options)
{
	self->script = "oo";
	assert_failed(self, ck_store_prepare(self->store, &self->error), ENOTSUP);
	self->script = "l..f";
	g_assert_true(ck_store_prepare(self->store, &self->error));
	g_assert_cmpint(g_rmdir(self->real->directory), ==, 0);
}

static void test_sweep(struct scripted *self, const void *options)
{
	g_autofree char *object = path_of(self, "log/1");
	g_autofree char *abandoned = ck_temporary_name(object);
	g_autofree char *in_progress = ck_temporary_name(object);
	struct utimbuf long_ago = {1000, 1000};

	g_assert_true(create(self, "", "log/1", self->ours));
	g_assert_true(g_file_set_contents(abandoned, "half", -1, NULL));
	g_assert_true(g_file_set_contents(in_progress, "half", -1, NULL));
	g_assert_cmpint(utime(abandoned, &long_ago) | utime(object, &long_ago), ==, 0);

	g_assert_true(ck_store_sweep(self->store, CK_HOUR, &self->error));
	g_assert_false(g_file_test(abandoned, G_FILE_TEST_EXISTS));
	g_assert_true(g_file_test(in_progress, G_FILE_TEST_EXISTS));
	assert_only(self, "", "log/1");
}

static void test_vanished_directory(struct scripted *self, const void *options)
{
	g_assert_cmpint(g_rmdir(self->real->directory), ==, 0);
	assert_failed(self, ck_store_get(self->store, "log/1", 10, &self->error), EHOSTUNREACH);
	assert_failed(self, ck_store_list(self->store, "log", &self->error), EHOSTUNREACH);
	assert_failed(self, create(self, "", "log/1", self->ours), EHOSTUNREACH);
	g_assert_false(g_file_test(self->real->directory, G_FILE_TEST_EXISTS));
}

static unsigned mode_of(struct scripted *self, const char *name)
{
	g_autofree char *path = path_of(self, name);
	struct stat status;

	g_assert_cmpint(stat(path, &status), ==, 0);
	return status.st_mode & 07777;
}

static void test_modes(struct scripted *self, const void *options)
{
	const unsigned cases[][3] = {{0700, 0700, 0600}, {0755, 0750, 0640}, {02770, 02770, 0660}};

	g_assert_cmpuint(mode_of(self, ""), ==, 0700);
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *folder = g_strdup_printf("%zu", i);
		g_autofree char *name = ck_path_join(folder, "object");

		g_assert_cmpint(chmod(self->real->directory, cases[i][0]), ==, 0);
		g_assert_true(create(self, "", name, self->ours));
		g_assert_cmpuint(mode_of(self, folder), ==, cases[i][1]);
		g_assert_cmpuint(mode_of(self, name), ==, cases[i][2]);
	}
}

/* A lower bound on time, which no slow machine can break. */
static void test_limits(struct scripted *self, const void *options)
{
	int64_t start = ck_clock_steady();

	g_assert_true(create(self, "", "a", self->ours));
	g_bytes_unref(ck_store_get(self->store, "a", 10, &self->error));
	g_bytes_unref(ck_store_get_range(self->store, "a", 0, 4, &self->error));
	g_assert_cmpint(ck_clock_steady() - start, >=, (100 + 2 * 50 - 1) * CK_MILLISECOND);
}

int main(int argc, char **argv)
{
	static const struct ck_store_options patient = {.retry_time = CK_MINUTE};
	static const struct ck_store_options slow = {.upload_limit = 40, .download_limit = 80};
	const struct {
		const char *path;
		void (*run)(struct scripted *self, const void *options);
		const struct ck_store_options *options;
	} tests[] = {
		{"/store/retries", test_retries, &patient},
		{"/store/lost-replies", test_lost_replies, &patient},
		{"/store/garbled-listings", test_garbled_listings, &patient},
		{"/store/prepare", test_prepare, &patient},
		{"/store/sweep", test_sweep, &patient},
		{"/store/limits", test_limits, &slow},
		{"/directory/vanished", test_vanished_directory, &patient},
		{"/directory/modes", test_modes, &patient},
	};

	g_test_init(&argc, &argv, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(tests); i++)
		g_test_add(tests[i].path, struct scripted, tests[i].options, set_up, tests[i].run,
			   tear_down);
	return g_test_run();
}
