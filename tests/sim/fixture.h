/* Repositories on a bucket, and small files whose bytes follow from a recipe. */
#pragma once
#include "core/ops/compact.h"
#include "tests/sim/bucket.h"
#include "tests/sim/world.h"

#define FAMILIES 6
#define VERSIONS 12
#define PIECES_MAX 6
#define FILES_MAX 3
/* Too large to ride in a commit. */
#define LARGE_FAMILY FAMILIES

/* Each piece is a chunk, followed by a hole. The versions of a family make deltas of each other. */
struct recipe {
	size_t count;
	struct piece {
		uint8_t family, version;
	} pieces[PIECES_MAX];
};

/* A directory whose files are named 0, 1 and so on. */
struct menu {
	size_t count;
	struct recipe files[FILES_MAX];
};

/* Starts g_test, and hides the core's notes on what it retries. */
void fixture_init(int *argc, char ***argv);
/* Stops at an error that the test has no use for. */
void must(bool succeeded, GError **error);
#define MUST(call)                                                                                 \
	G_STMT_START                                                                               \
	{                                                                                          \
		GError *error = NULL;                                                              \
		must(call, &error);                                                                \
	}                                                                                          \
	G_STMT_END
#define FAILS_WITH(expected, call)                                                                 \
	G_STMT_START                                                                               \
	{                                                                                          \
		g_autoptr(GError) error = NULL;                                                    \
		g_assert_false(call);                                                              \
		g_assert_error(error, CK_ERROR, expected);                                         \
	}                                                                                          \
	G_STMT_END

/* A bucket with a new repository. */
bucket *repository_new(const struct ck_repo_options *options);
/* A new host with a perfect link. Only the secret of `options`, which may be NULL, counts. */
ck_repo *host_new(bucket *store, const struct ck_repo_options *options);

GBytes *piece_bytes(struct piece piece);
GBytes *recipe_bytes(const struct recipe *recipe);
bool piece_write(void *stream, struct piece piece, GError **error);
bool recipe_write(ck_claim *claim, const struct recipe *recipe, struct ck_content *content,
		  GError **error);
/* Three files, in the given version. */
struct menu menu_of(uint8_t version);
ck_entry *file_new(size_t number, const struct ck_content *content);
/* Makes a checkpoint of `files`, which `claim` has stored. */
bool files_commit(ck_repo *repo, const char *path, ck_claim *claim, GPtrArray *files,
		  GError **error);
bool menu_save(ck_repo *repo, const char *path, const struct menu *menu, GError **error);
/* The same as a mount does it: in PATH.tmp, file by file, and then a sealing rename. */
bool menu_save_by_rename(ck_repo *repo, const char *path, const struct menu *menu, GError **error);

GBytes *content_read(ck_repo *repo, const struct ck_content *content, GError **error);
/* False if it cannot be read. Wrong bytes fail the test. */
bool menu_compare(ck_repo *repo, ck_entry *directory, const struct menu *menu, GError **error);
bool menu_compare_path(ck_repo *repo, const char *path, const struct menu *menu, GError **error);
/* Reads all data. Damage is EBADMSG. */
bool repository_verify(ck_repo *repo, GError **error);

/* Keeps nothing for any time. */
struct ck_compact_options compact_at_once(void);
bool compact_with(ck_repo *repo, struct ck_compact_options options, GError **error);
bool forget(ck_repo *repo, const char *path, GError **error);
