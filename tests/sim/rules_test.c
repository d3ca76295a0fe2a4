/*
 * The preconditions of changes. Each case is a script for a new repository: a line is a verb, its
 * paths, and after "->" the error that it must give. "queue" submits a change without committing
 * it, "rival" has another host commit one first, and "await" gives the queued change's outcome.
 */
#include "tests/sim/fixture.h"

struct script {
	const char *name;
	const char *lines; /* separated by "; " */
};

struct stage {
	ck_repo *repo, *rival;
	ck_ticket *queued;
};

#define CHECKPOINT "mkdir a; create a/f; create a/g; seal a; "

static const struct script scripts[] = {
	{"create",
	 "create f; create f -> EEXIST; open f; mkdir f -> EEXIST; create f/g -> ENOTDIR; "
	 "create d/f -> ENOENT; create .. -> EINVAL; symlink l -> ENAMETOOLONG"},
	{"write",
	 "write f -> ESTALE; chmod f -> ESTALE; mkdir d; write d -> ESTALE; create f; write f"},
	{"remove",
	 "mkdir d; create d/f; rmdir d -> ENOTEMPTY; unlink d -> EISDIR; rmdir d/f -> ENOTDIR; "
	 "unlink d/f; unlink d/f -> ENOENT; rmdir d; find d -> ENOENT"},
	{"rename",
	 "mkdir d; mkdir d/e; create f; create g; rename d d/e/x -> EINVAL; rename f d -> EISDIR; "
	 "rename d f -> ENOTDIR; rename x y -> ENOENT; rename f x/y -> ENOENT; "
	 "rename-new f g -> EEXIST; mkdir x; rename x d -> ENOTEMPTY; rename f f; rename f g; "
	 "find f -> ENOENT; rename d x; find x/e"},
	{"xattr", "create f; unset f -> ENODATA; set f; set f -> EEXIST; unset f"},
	{"link",
	 "create f; link f g; write f -> EPERM; write g -> EPERM; link f g -> EEXIST; unlink f; "
	 "write g; mkdir d; link d e -> EPERM"},
	{"link-from-checkpoint",
	 CHECKPOINT "link a/f copy; write copy; link copy a/h -> EROFS; sealed a"},
	{"seal", CHECKPOINT
	 "sealed a; seal a; create a/h -> EROFS; mkdir a/d -> EROFS; chmod a/f -> EROFS; "
	 "chmod a -> EROFS; set a/f -> EROFS; rename a/f a/h -> EROFS; rename a/f f -> EROFS; "
	 "rename a b; sealed b; create f; seal f -> ENOTDIR; seal x -> ENOENT"},
	{"seal-by-rename", "mkdir a.tmp; create a.tmp/f; rename-seal a.tmp a; sealed a; find a/f"},
	{"seal-absorbs",
	 "mkdir t; mkdir t/a; seal t/a; pin t/a; seal t -> EINVAL; rename-seal t j; unsealed j/a; "
	 "forget j -> EPERM"},
	{"failed-write", "mkdir a; mkdir a/d; create a/d/f; fail a/d/f; seal a -> EIO; "
			 "rename-seal a b -> EIO; write a/d/f; fail a/d/f; unlink a/d/f; seal a"},
	{"partial", CHECKPOINT "unlink a/f; partial a; trash 1; chmod a/g; create a/h -> EROFS; "
			       "seal a -> EROFS; pin a -> EROFS; unlink a/g; rmdir a; trash 1; "
			       "undelete; sealed a; find a/f"},
	{"partial-undelete", CHECKPOINT "unlink a/f; undelete; sealed a; find a/f; trash 0"},
	{"partial-beneath",
	 "mkdir j; mkdir j/a; create j/a/f; seal j/a; unlink j/a/f; rename-seal j k -> EIO"},
	{"pin",
	 CHECKPOINT "pin a; unlink a/f -> EPERM; forget a -> EPERM; sealed a; trash 0; unpin a; "
		    "forget a; mkdir d; pin d -> EINVAL; forget d -> EINVAL; pin x -> ENOENT"},
	{"pin-of-empty", "mkdir a; seal a; pin a; rmdir a -> EPERM; mkdir b; rename b a -> EPERM"},
	{"trash",
	 CHECKPOINT "forget a; find a -> ENOENT; mkdir a; undelete -> EEXIST; rmdir a; undelete; "
		    "forget a; trash 1; empty; trash 0; undelete -> ENOENT"},
	{"flink",
	 "mkdir c; create c/m.x; rename-flink c/m.x c/m; sealed c; unlink c/m; trash 0; rmdir c"},
	{"clone",
	 CHECKPOINT "clone a b; unsealed b; unlink b/f; find a/f; sealed a; clone a b -> EEXIST; "
		    "mkdir j; rename a j/a; clone j k -> EINVAL; clone x y -> ENOENT"},

	{"race/create", "queue create f; rival create f; await -> EEXIST"},
	{"race/rmdir", "mkdir d; queue rmdir d; rival create d/f; await -> ENOTEMPTY; find d/f"},
	{"race/parent", "mkdir d; queue create d/f; rival rmdir d; await -> ESTALE"},
	{"race/write",
	 "create f; queue write f; rival unlink f; await -> ESTALE; find f -> ENOENT"},
	{"race/cycle",
	 "mkdir a; mkdir b; queue rename a b/a; rival rename b a/b; await -> ESTALE; find a/b"},
	{"race/pin", CHECKPOINT "queue forget a; rival pin a; await -> EPERM; sealed a"},
	{"race/seal",
	 "mkdir a; create a/f; queue write a/f; rival seal a; await -> EROFS; partial a"},
	{"race/sealing-rename", "mkdir a.tmp; create a.tmp/f; queue write a.tmp/f; "
				"rival rename-seal a.tmp a; await -> EROFS; partial a"},
	{"race/failed-write",
	 "mkdir a; create a/f; queue seal a; rival fail a/f; await -> EIO; unsealed a"},
	{"race/undelete",
	 CHECKPOINT "unlink a/f; queue unlink a/g; rival undelete; await -> ESTALE; sealed a"},
	{"race/emptied", CHECKPOINT "forget a; queue undelete; rival empty; await -> ENOENT"},
	{"race/own-fields", "create f; queue write f; rival set f; await; set f -> EEXIST"},
	{"race/one-fails-alone",
	 "queue create f; rival create f; create g; await -> EEXIST; find g"},
};

static const struct verb_meaning {
	const char *word;
	enum ck_change_kind kind;
	unsigned flags;
	uint32_t mode;
} meanings[] = {
	{"create", CK_CREATE, CK_EXCLUSIVE, S_IFREG},
	{"open", CK_CREATE, 0, S_IFREG},
	{"mkdir", CK_CREATE, CK_EXCLUSIVE, S_IFDIR},
	{"symlink", CK_CREATE, CK_EXCLUSIVE, S_IFLNK},
	{"write", CK_WRITE, 0, 0},
	{"fail", CK_WRITE_FAILED, 0, 0},
	{"chmod", CK_SET_ATTRIBUTES, CK_SET_MODE, 0},
	{"set", CK_SET_XATTR, CK_XATTR_CREATE, 0},
	{"unset", CK_SET_XATTR, 0, 0},
	{"unlink", CK_UNLINK, 0, 0},
	{"rmdir", CK_RMDIR, 0, 0},
	{"rename", CK_RENAME, 0, 0},
	{"rename-new", CK_RENAME, CK_EXCLUSIVE, 0},
	{"rename-seal", CK_RENAME, CK_THEN_SEAL, 0},
	{"rename-flink", CK_RENAME, CK_THEN_SEAL_PARENT | CK_BY_FLINK, 0},
	{"link", CK_LINK, 0, 0},
	{"clone", CK_CLONE, 0, 0},
	{"seal", CK_SEAL, 0, 0},
	{"forget", CK_FORGET, 0, 0},
	{"pin", CK_PIN, 0, 0},
	{"unpin", CK_UNPIN, 0, 0},
	{"undelete", CK_UNDELETE, 0, 0},
	{"empty", CK_EMPTY_TRASH, 0, 0},
};

static ck_ticket *submit(ck_repo *repo, char **words, GError **error)
{
	const struct verb_meaning *meaning = meanings;

	while (!g_str_equal(meaning->word, words[0]))
		g_assert_true(++meaning < meanings + G_N_ELEMENTS(meanings));

	g_autoptr(GPtrArray) trash = ck_txn_list_trash(repo->txn, NULL);
	g_autoptr(ck_entry) entry = meaning->mode ? ck_entry_new("", meaning->mode) : NULL;
	g_autoptr(GBytes) value = g_bytes_new_static("value", 5);
	const char *oldest = trash->len ? ((ck_entry *)trash->pdata[0])->name : "nothing";
	struct ck_change change = {
		.kind = meaning->kind,
		.flags = meaning->flags,
		.path = words[1] ? words[1] : oldest,
		.destination = words[1] ? words[2] : NULL,
		.entry = entry,
		.mtime.tv_sec = (time_t)world_below(INT32_MAX),
		.xattr_name = "user.name",
		.xattr_value = meaning->flags == CK_XATTR_CREATE ? value : NULL,
		.before = INT64_MAX,
	};
	return ck_txn_submit(repo->txn, &change, error);
}

static bool apply(ck_repo *repo, char **words, GError **error)
{
	g_autoptr(ck_ticket) ticket = submit(repo, words, error);

	return ticket && ck_ticket_wait(ticket, -1, error);
}

/* False if the words ask for a change instead. The rival looks, so it sees only what is stored. */
static bool look(ck_repo *rival, char **words, GError **error)
{
	static const char *const states[] = {"unsealed", "sealed", "partial", NULL};

	if (g_str_equal(words[0], "trash")) {
		g_autoptr(GPtrArray) trash = ck_txn_list_trash(rival->txn, error);

		g_assert_cmpuint(trash->len, ==, g_ascii_strtoull(words[1], NULL, 10));
		return true;
	}
	if (!g_str_equal(words[0], "find") && !g_strv_contains(states, words[0]))
		return false;

	g_autoptr(ck_entry) entry = ck_txn_find(rival->txn, words[1], error);
	if (entry && g_strv_contains(states, words[0]))
		g_assert_cmpstr(states[entry->directory.seal.state], ==, words[0]);
	return true;
}

static void perform(struct stage *stage, char **words, GError **error)
{
	if (g_str_equal(words[0], "queue"))
		stage->queued = submit(stage->repo, words + 1, error);
	else if (g_str_equal(words[0], "rival"))
		apply(stage->rival, words + 1, error);
	else if (g_str_equal(words[0], "await"))
		ck_ticket_wait(stage->queued, -1, error);
	else if (!look(stage->rival, words, error))
		apply(stage->repo, words, error);
}

static void test_script(const void *script)
{
	world_reset(0);

	g_autoptr(bucket) store = repository_new(NULL);
	g_autoptr(ck_repo) repo = host_new(store, NULL);
	g_autoptr(ck_repo) rival = host_new(store, NULL);
	g_auto(GStrv) lines = g_strsplit(script, "; ", -1);
	struct stage stage = {repo, rival, NULL};

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) sides = g_strsplit(*line, " -> ", 2);
		g_auto(GStrv) words = g_strsplit(sides[0], " ", -1);
		g_autoptr(GError) failure = NULL;

		MUST(ck_log_refresh(rival->data.log, 0, &error));
		perform(&stage, words, &failure);
		if (g_strcmp0(failure ? strerrorname_np(failure->code) : NULL, sides[1]) != 0)
			world_fail("`%s` gave: %s", *line, failure ? failure->message : "success");
	}
	ck_ticket_free(stage.queued);
	MUST(repository_verify(rival, &error));
}

int main(int argc, char **argv)
{
	fixture_init(&argc, &argv);
	for (size_t i = 0; i < G_N_ELEMENTS(scripts); i++) {
		g_autofree char *path = g_strconcat("/rules/", scripts[i].name, NULL);

		g_test_add_data_func(path, scripts[i].lines, test_script);
	}
	return g_test_run();
}
