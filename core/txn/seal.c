#include "core/txn/seal.h"

#define FLINK_SHARED "shared"

int64_t ck_trash_time(const ck_entry *entry)
{
	return g_ascii_strtoll(entry->name, NULL, 10);
}

static const struct ck_seal *seal_of(const ck_folder *folder)
{
	return &ck_folder_entry(folder)->directory.seal;
}

static char *path_of(const ck_folder *folder)
{
	if (!ck_folder_parent(folder))
		return g_strdup("");

	g_autofree char *parent = path_of(ck_folder_parent(folder));
	return ck_path_join(parent, ck_folder_entry(folder)->name);
}

static bool refuse(const ck_folder *checkpoint, GError **error)
{
	g_autofree char *path = path_of(checkpoint);

	return ck_fail(error, EROFS, "%s is a %s checkpoint; `ckptfs clone` makes a writable copy",
		       path, seal_of(checkpoint)->state == CK_SEALED ? "sealed" : "partial");
}

bool ck_seal_check_writable(const ck_site *site, GError **error)
{
	return !site->checkpoint || refuse(site->checkpoint, error);
}

bool ck_seal_is_partial(const ck_site *site)
{
	if (site->checkpoint)
		return seal_of(site->checkpoint)->state == CK_PARTIAL;
	return site->entry && site->entry->directory.seal.state == CK_PARTIAL;
}

/* Keeps a whole copy in the trash, and leaves the checkpoint itself partial. */
static bool break_seal(struct ck_execution *execution, const struct ck_order *order,
		       ck_folder *checkpoint, GError **error)
{
	struct ck_seal seal = *seal_of(checkpoint);

	if (seal.state == CK_PARTIAL)
		return true;
	if (!seal.by_flink) {
		ck_folder *trash = ck_draft_top(execution->draft, CK_TRASH, error);
		if (!trash)
			return false;

		g_autoptr(ck_entry) copy = ck_entry_copy(ck_folder_entry(checkpoint), NULL);
		g_autofree char *name =
			g_strdup_printf("%019" G_GINT64_FORMAT "-%016" G_GINT64_MODIFIER "x",
					execution->now, order->nonce);
		g_free(copy->target);
		copy->target = path_of(checkpoint);
		copy->directory.seal.pinned = false;
		ck_folder_put(trash, name, NULL,
			      ck_folder_copy(ck_folder_parent(checkpoint), copy));
	}
	seal.state = CK_PARTIAL;
	ck_folder_set_seal(checkpoint, &seal);
	return true;
}

/*
 * The checkpoint that a missing directory became, through a sealing rename. Temporary names are
 * used again and again, so it must have been sealed last of all, or while this write went on.
 */
static ck_folder *find_renamed(const ck_site *site, const struct ck_order *order)
{
	g_autofree char *name = g_strndup(site->rest, strcspn(site->rest, "/"));
	g_autoptr(GPtrArray) siblings = ck_folder_list(site->parent, "", SIZE_MAX, NULL);
	int64_t since = order->change.claim ? ck_claim_birth(order->change.claim) : order->time;
	const ck_entry *found = NULL;

	since = MIN(since, ck_folder_entry(site->parent)->directory.last_event);
	for (size_t i = 0; siblings && i < siblings->len; i++) {
		const ck_entry *sibling = siblings->pdata[i];
		int64_t time = sibling->directory.seal.time;

		if (ck_entry_is_checkpoint(sibling) && g_strcmp0(sibling->target, name) == 0 &&
		    time >= since && (!found || time < found->directory.seal.time))
			found = sibling;
	}
	return found ? ck_folder_enter(site->parent, found) : NULL;
}

bool ck_seal_check_write(struct ck_execution *execution, const struct ck_order *order,
			 const ck_site *site, GError **error)
{
	enum ck_change_kind kind = order->change.kind;
	/* A file that is being written was opened earlier, before its directory was sealed. */
	bool lost = kind == CK_WRITE || kind == CK_WRITE_FAILED ||
		    (!execution->first && !(order->change.flags & CK_MAKE_PARENTS));
	ck_folder *checkpoint = site->checkpoint;

	if (!checkpoint && lost && site->rest)
		checkpoint = find_renamed(site, order);
	if (!checkpoint)
		return true;
	if (lost && seal_of(checkpoint)->state == CK_SEALED) {
		if (!break_seal(execution, order, checkpoint, error))
			return false;
		execution->spoiled = true;
	}
	return refuse(checkpoint, error);
}

bool ck_seal_permit_deletion(struct ck_execution *execution, struct ck_order *order,
			     const ck_site *site, GError **error)
{
	ck_folder *checkpoint = site->checkpoint;

	if (!checkpoint && ck_entry_is_checkpoint(site->entry))
		checkpoint = ck_site_open(execution->draft, site);

	struct ck_seal seal = checkpoint ? *seal_of(checkpoint) : (struct ck_seal){0};
	if (execution->first)
		order->expected = seal;
	if (order->expected.state != CK_UNSEALED && order->expected.time != seal.time)
		return ck_fail(error, ESTALE, "%s was replaced meanwhile", site->path);
	if (order->expected.state == CK_PARTIAL && seal.state != CK_PARTIAL)
		return ck_fail(error, ESTALE, "%s was put back meanwhile", site->path);
	if (seal.pinned) {
		g_autofree char *path = path_of(checkpoint);

		return ck_fail(error, EPERM, "%s is pinned; run `ckptfs unpin` first", path);
	}
	if (!checkpoint || seal.by_flink)
		execution->activity.deleted_bytes += ck_entry_totals(site->entry).bytes;
	return !checkpoint || break_seal(execution, order, checkpoint, error);
}

bool ck_seal_find_older(ck_folder *folder, int64_t time, bool *found, GError **error)
{
	if (!ck_folder_entry(folder)->directory.totals.checkpoints)
		return true;

	g_autoptr(GPtrArray) children = ck_folder_list(folder, "", SIZE_MAX, error);
	for (size_t i = 0; children && i < children->len && !*found; i++) {
		const ck_entry *child = children->pdata[i];

		if (ck_entry_is_checkpoint(child))
			*found = child->directory.seal.time < time;
		else if (child->directory.totals.checkpoints &&
			 !ck_seal_find_older(ck_folder_enter(folder, child), time, found, error))
			return false;
	}
	return children;
}

/* Opens every folder on the way to a checkpoint beneath. If `pins` is set, unseals those too. */
static bool visit_inner(ck_folder *folder, bool *pins, GError **error)
{
	if (!ck_folder_entry(folder)->directory.totals.checkpoints)
		return true;

	g_autoptr(GPtrArray) children = ck_folder_list(folder, "", SIZE_MAX, error);
	for (size_t i = 0; children && i < children->len; i++) {
		const ck_entry *child = children->pdata[i];
		if (!ck_entry_totals(child).checkpoints)
			continue;

		ck_folder *inner = ck_folder_enter(folder, child);
		if (seal_of(inner)->state == CK_PARTIAL) {
			g_autofree char *path = path_of(inner);

			return ck_fail(error, EIO, "%s is a partial checkpoint; remove it first",
				       path);
		}
		if (!visit_inner(inner, pins, error))
			return false;
		if (pins && ck_entry_is_checkpoint(child)) {
			*pins = *pins || seal_of(inner)->pinned;
			ck_folder_set_seal(inner, &(struct ck_seal){0});
		}
	}
	return children;
}

bool ck_seal_prepare(ck_folder *folder, const char *path, const ck_entry *except, GError **error)
{
	const ck_entry *entry = ck_folder_entry(folder);

	if (!ck_folder_parent(folder))
		return ck_fail(error, EINVAL, "the top of the repository cannot be a checkpoint");
	if (ck_entry_is_checkpoint(entry))
		return true;
	if (entry->directory.totals.failed_writes > (except && except->write_failed))
		return ck_fail(error, EIO,
			       "a write beneath %s failed; write that file again or remove it",
			       path);
	return visit_inner(folder, NULL, error);
}

/* An incremental checkpoint's own directory holds only its _metadata. */
static void count_job(ck_folder *job, struct ck_seal *seal)
{
	g_autoptr(ck_entry) shared = NULL;

	if (!ck_folder_get(job, FLINK_SHARED, &shared, NULL) || !shared || !S_ISDIR(shared->mode))
		return;

	struct ck_directory *directory = &ck_folder_edit(job)->directory;
	seal->files += shared->directory.totals.files;
	seal->bytes += shared->directory.totals.bytes;
	seal->uploaded = directory->uploaded - directory->uploaded_mark;
	directory->uploaded_mark = directory->uploaded;
}

void ck_seal_apply(struct ck_execution *execution, const struct ck_order *order, ck_folder *folder)
{
	const struct ck_directory *directory = &ck_folder_entry(folder)->directory;
	if (directory->seal.state != CK_UNSEALED)
		return;

	ck_folder *parent = ck_folder_parent(folder);
	int64_t started = order->change.started ? order->change.started : directory->created;
	struct ck_seal seal = {
		.state = CK_SEALED,
		.by_flink = order->change.flags & CK_BY_FLINK,
		.time = ck_folder_tick(parent, execution->now),
		.duration = started ? MAX(execution->now - started, 0) : 0,
		.files = directory->totals.files,
		.bytes = directory->totals.bytes,
		.uploaded = directory->uploaded,
	};
	const struct ck_seal *given =
		order->change.entry ? &order->change.entry->directory.seal : NULL;
	if (given && given->time) {
		seal.time = given->time;
		seal.duration = given->duration;
		seal.pinned = given->pinned;
	}
	visit_inner(folder, &seal.pinned, NULL);
	if (seal.by_flink)
		count_job(parent, &seal);
	ck_folder_set_seal(folder, &seal);
	execution->activity.checkpoints++;
	execution->activity.work_time += given && given->time ? 0 : seal.duration;
}
