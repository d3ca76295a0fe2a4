#include "core/format/xattrs.h"
#include "core/txn/seal.h"

/* A file's other name is looked for only among this many siblings. */
#define SIBLINGS_SEARCHED 256

struct step {
	struct ck_execution *execution;
	struct ck_order *order;
	const struct ck_change *change;
	ck_site *site; /* of the change's path */
};

typedef bool rule_fn(const struct step *step, GError **error);

static bool has(const struct step *step, enum ck_change_flags flag)
{
	return step->change->flags & flag;
}

static bool fail_exists(const ck_site *site, GError **error)
{
	return ck_fail(error, EEXIST, "%s exists already", *site->path ? site->path : "/");
}

/* Checks that something can be put at the site, leaving aside what is there. */
static bool check_destination(const struct step *step, const ck_site *site, GError **error)
{
	if (!ck_seal_check_write(step->execution, step->order, site, error))
		return false;
	return !site->rest || has(step, CK_MAKE_PARENTS) ||
	       ck_fail(error, step->execution->first ? ENOENT : ESTALE,
		       "the directory of %s does not exist", site->path);
}

static bool check_vacant(const struct step *step, const ck_site *site, GError **error)
{
	return check_destination(step, site, error) && (!site->entry || fail_exists(site, error));
}

/* Only a branch with enough directories to be too deep is looked into. */
static bool check_depth(ck_folder *parent, const ck_entry *entry, unsigned depth, GError **error)
{
	if (depth + ck_entry_totals(entry).directories <= CK_TREE_DEPTH_MAX)
		return true;
	if (depth >= CK_TREE_DEPTH_MAX)
		return ck_fail(error, ENAMETOOLONG, "directories nest at most %d deep",
			       CK_TREE_DEPTH_MAX);

	ck_folder *folder = ck_folder_enter(parent, entry);
	g_autoptr(GPtrArray) children = ck_folder_list(folder, "", SIZE_MAX, error);
	for (size_t i = 0; children && i < children->len; i++)
		if (!check_depth(folder, children->pdata[i], depth + 1, error))
			return false;
	return children;
}

static bool check_move_depth(const ck_site *from, const ck_site *to, GError **error)
{
	return to->depth <= from->depth || check_depth(from->parent, from->entry, to->depth, error);
}

/* Returns the new directory's folder, if it is one. */
static ck_folder *place(const struct step *step, ck_site *site, struct ck_item item)
{
	ck_site_make_parents(site, step->order);
	ck_site_put(site, step->order, item);

	ck_folder *folder =
		S_ISDIR(item.entry->mode) ? ck_folder_open(site->parent, site->name, NULL) : NULL;
	ck_folder_charge(folder ? folder : site->parent, step->execution->charge);
	return folder;
}

static void date_directory(const struct step *step, ck_folder *folder)
{
	int64_t time = ck_folder_tick(ck_folder_parent(folder), step->order->time);
	struct ck_directory *directory = &ck_folder_edit(folder)->directory;

	directory->created = time;
	/* What is sealed in it from now on is later, whichever host's clock dates it. */
	directory->last_event = MAX(directory->last_event, time);
}

static bool create(const struct step *step, GError **error)
{
	ck_site *site = step->site;
	g_autoptr(ck_entry) entry = ck_entry_copy(step->change->entry, NULL);

	if (site->entry && !has(step, CK_EXCLUSIVE) && S_ISREG(site->entry->mode) &&
	    S_ISREG(entry->mode))
		return check_destination(step, site, error);
	if (site->entry && step->execution->first)
		return fail_exists(site, error);
	if (!check_vacant(step, site, error))
		return false;
	if (S_ISLNK(entry->mode) &&
	    (!entry->target || !*entry->target || strlen(entry->target) > CK_TARGET_MAX))
		return ck_fail(error, ENAMETOOLONG, "a link's target takes 1 to %d bytes",
			       CK_TARGET_MAX);

	entry->directory.seal = (struct ck_seal){0};
	entry->directory.uploaded = entry->directory.uploaded_mark = 0;
	ck_folder *folder = place(step, site, (struct ck_item){entry, NULL});
	if (folder)
		date_directory(step, folder);
	if (folder && has(step, CK_THEN_SEAL))
		ck_seal_apply(step->execution, step->order, folder);
	return true;
}

/* A copy of the site's entry to change; a directory's is changed where it is. */
static ck_entry *begin_edit(const struct step *step)
{
	if (S_ISDIR(step->site->entry->mode))
		return ck_entry_ref(
			ck_folder_edit(ck_site_open(step->execution->draft, step->site)));
	return ck_entry_copy(step->site->entry, NULL);
}

static void end_edit(const struct step *step, ck_entry *entry)
{
	const ck_site *site = step->site;

	if (!S_ISDIR(entry->mode))
		ck_folder_put(site->parent, site->name, site->entry, (struct ck_item){entry, NULL});
	ck_folder_charge(site->parent, step->execution->charge);
}

static bool write_file(const struct step *step, GError **error)
{
	const ck_site *site = step->site;
	bool failed = step->change->kind == CK_WRITE_FAILED;

	if (!ck_seal_check_write(step->execution, step->order, site, error) ||
	    !ck_site_require_entry(site, ESTALE, error))
		return false;
	if (!S_ISREG(site->entry->mode))
		return ck_fail(error, ESTALE, "%s is no longer a regular file", site->path);
	if (site->entry->link_id && !failed)
		return ck_fail(error, EPERM, "%s has another name, so replace it instead",
			       site->path);

	g_autoptr(ck_entry) entry = begin_edit(step);
	entry->write_failed = failed || (entry->write_failed && has(step, CK_PATCH));
	if (!failed) {
		step->execution->activity.deleted_bytes +=
			MIN(entry->content.size, step->execution->charge);
		entry->content = step->change->content;
		entry->mtime = step->change->mtime;
	}
	end_edit(step, entry);
	return true;
}

static bool check_attributes_writable(const struct step *step, GError **error)
{
	const ck_site *site = step->site;

	if (!ck_site_require_entry(site, ESTALE, error))
		return false;
	if (step->change->kind == CK_SET_ATTRIBUTES && step->change->flags == CK_SET_MODE &&
	    ck_seal_is_partial(site))
		return true;
	if (ck_entry_is_checkpoint(site->entry))
		return ck_fail(error, EROFS, "%s is a checkpoint", site->path);
	return ck_seal_check_writable(site, error);
}

void ck_change_set_attributes(const struct ck_change *change, ck_entry *entry)
{
	if (change->flags & CK_SET_MODE)
		entry->mode = (entry->mode & S_IFMT) | (change->mode & ALLPERMS);
	if (change->flags & CK_SET_UID)
		entry->uid = change->uid;
	if (change->flags & CK_SET_GID)
		entry->gid = change->gid;
	if (change->flags & CK_SET_MTIME)
		entry->mtime = change->mtime;
	if (change->flags & CK_SET_ATIME) {
		entry->atime = change->atime;
		entry->has_atime = true;
	}
}

static bool set_attributes(const struct step *step, GError **error)
{
	if (!check_attributes_writable(step, error))
		return false;

	g_autoptr(ck_entry) entry = begin_edit(step);
	ck_change_set_attributes(step->change, entry);
	end_edit(step, entry);
	return true;
}

static bool set_xattr(const struct step *step, GError **error)
{
	const struct ck_change *change = step->change;
	struct ck_span value;

	if (!check_attributes_writable(step, error))
		return false;

	g_autoptr(ck_entry) trial = ck_entry_copy(step->site->entry, NULL);
	bool exists = ck_xattrs_find(trial->xattrs, change->xattr_name, &value);
	if (exists && has(step, CK_XATTR_CREATE))
		return ck_fail(error, EEXIST, "attribute %s exists already", change->xattr_name);
	if (!exists && (has(step, CK_XATTR_REPLACE) || !change->xattr_value))
		return ck_fail(error, ENODATA, "there is no attribute %s", change->xattr_name);
	value = ck_span_of(change->xattr_value);
	if (!ck_xattrs_set(&trial->xattrs, change->xattr_name, change->xattr_value ? &value : NULL,
			   error))
		return false;

	g_autoptr(ck_entry) entry = begin_edit(step);
	g_bytes_unref(entry->xattrs);
	entry->xattrs = g_steal_pointer(&trial->xattrs);
	end_edit(step, entry);
	return true;
}

/* After link(temporary, final) and unlink(temporary), the file is an ordinary one again. */
static void release_twin(const ck_site *site)
{
	const ck_entry *gone = site->entry;
	if (gone->link_count != 2 || site->checkpoint)
		return;

	g_autoptr(GPtrArray) siblings = ck_folder_list(site->parent, "", SIBLINGS_SEARCHED, NULL);
	for (size_t i = 0; siblings && i < siblings->len; i++) {
		const ck_entry *sibling = siblings->pdata[i];

		if (sibling->link_id != gone->link_id || sibling->link_count != 2)
			continue;
		g_autoptr(ck_entry) single = ck_entry_copy(sibling, NULL);
		single->link_id = single->link_count = 0;
		ck_folder_put(site->parent, sibling->name, sibling, (struct ck_item){single, NULL});
	}
}

/* Whether the site's entry may give way to a directory, or else to a file. */
static bool check_replaceable(const ck_site *site, bool by_directory, GError **error)
{
	if (!site->parent)
		return ck_fail(error, EBUSY, "that is the top of the repository");
	if (S_ISDIR(site->entry->mode) != by_directory)
		return ck_fail(error, by_directory ? ENOTDIR : EISDIR, "%s is %s directory",
			       site->path, by_directory ? "not a" : "a");
	return !site->entry->directory.children ||
	       ck_fail(error, ENOTEMPTY, "%s is not empty", site->path);
}

/* Breaking a seal changes the entry, and what is removed must be what is there. */
static bool permit_deletion(const struct step *step, ck_site *site, GError **error)
{
	if (!ck_seal_permit_deletion(step->execution, step->order, site, error))
		return false;
	ck_site_clear(site);
	return ck_folder_get(site->parent, site->name, &site->entry, error);
}

static bool delete (const struct step *step, GError **error)
{
	if (!permit_deletion(step, step->site, error))
		return false;
	ck_site_put(step->site, step->order, (struct ck_item){0});
	ck_folder_charge(step->site->parent, step->execution->charge);
	release_twin(step->site);
	return true;
}

static bool remove_entry(const struct step *step, GError **error)
{
	return ck_site_require_entry(step->site, ENOENT, error) &&
	       check_replaceable(step->site, step->change->kind == CK_RMDIR, error) &&
	       delete (step, error);
}

/* Whoever moves a job's directory aside as X.tmp, and back, does not mean to end its history. */
static bool decide_seal(const struct step *step, bool *seals, GError **error)
{
	const ck_site *from = step->site;
	bool history = false;

	if (!has(step, CK_THEN_SEAL) || !S_ISDIR(from->entry->mode))
		return true;

	ck_folder *folder = ck_site_open(step->execution->draft, from);
	if (!ck_seal_find_older(folder, from->entry->directory.created, &history, error))
		return false;
	*seals = !history;
	return history || ck_seal_prepare(folder, from->path, NULL, error);
}

static bool check_rename(const struct step *step, ck_site *to, bool *seals, GError **error)
{
	const ck_site *from = step->site;

	if (!check_destination(step, to, error) || !ck_site_require_entry(from, ENOENT, error) ||
	    !ck_seal_check_writable(from, error))
		return false;
	if (ck_path_is_beneath(to->path, from->path))
		return ck_fail(error, EINVAL, "%s cannot move into itself", from->path);
	if (to->entry && has(step, CK_EXCLUSIVE))
		return fail_exists(to, error);
	if (to->entry && !check_replaceable(to, S_ISDIR(from->entry->mode), error))
		return false;
	if (!decide_seal(step, seals, error))
		return false;
	if (has(step, CK_THEN_SEAL_PARENT) && from->entry->write_failed)
		return ck_fail(error, EIO, "the write of %s failed", from->path);
	if (has(step, CK_THEN_SEAL_PARENT) && ck_folder_parent(to->parent) &&
	    !ck_seal_prepare(to->parent, to->path, to->entry, error))
		return false;
	return check_move_depth(from, to, error) &&
	       (!to->entry || permit_deletion(step, to, error));
}

static bool rename_entry(const struct step *step, GError **error)
{
	const ck_site *from = step->site;
	g_auto(ck_site) to = {0};
	bool seals = false;

	if (from->entry && g_str_equal(from->path, step->change->destination))
		return true;
	if (!ck_site_find(step->execution->draft, step->change->destination, &to, error) ||
	    !check_rename(step, &to, &seals, error))
		return false;

	struct ck_item item = {from->entry, ck_folder_peek(from->parent, from->name)};
	ck_site_put(from, step->order, (struct ck_item){0});
	ck_folder *folder = place(step, &to, item);
	if (to.entry)
		release_twin(&to);
	if (folder && seals && !ck_entry_is_checkpoint(from->entry)) {
		ck_entry *entry = ck_folder_edit(folder);

		g_free(entry->target);
		entry->target = from->parent == to.parent ? g_strdup(from->name) : NULL;
		ck_seal_apply(step->execution, step->order, folder);
	} else if (folder && !ck_entry_is_checkpoint(from->entry)) {
		date_directory(step, folder);
	}
	if (has(step, CK_THEN_SEAL_PARENT) && ck_folder_parent(to.parent))
		ck_seal_apply(step->execution, step->order, to.parent);
	return true;
}

static bool find_copy_site(const struct step *step, ck_site *to, GError **error)
{
	return ck_site_find(step->execution->draft, step->change->destination, to, error) &&
	       check_vacant(step, to, error) && ck_site_require_entry(step->site, ENOENT, error);
}

static bool link_entry(const struct step *step, GError **error)
{
	const ck_site *from = step->site;
	g_auto(ck_site) to = {0};

	if (!find_copy_site(step, &to, error))
		return false;
	if (S_ISDIR(from->entry->mode))
		return ck_fail(error, EPERM, "%s is a directory", from->path);

	g_autoptr(ck_entry) entry = ck_entry_copy(from->entry, NULL);
	if (from->checkpoint) {
		entry->link_id = entry->link_count = 0;
	} else {
		entry->link_id = entry->link_id ? entry->link_id : step->order->nonce | 1;
		entry->link_count = MAX(entry->link_count, 1) + 1;
		ck_folder_put(from->parent, from->name, from->entry, (struct ck_item){entry, NULL});
	}
	place(step, &to, (struct ck_item){entry, NULL});
	return true;
}

static bool clone_entry(const struct step *step, GError **error)
{
	const ck_site *from = step->site;
	g_auto(ck_site) to = {0};

	if (!find_copy_site(step, &to, error))
		return false;
	if (!from->parent)
		return ck_fail(error, EINVAL, "the top of the repository cannot be cloned");
	if (from->entry->directory.totals.checkpoints)
		return ck_fail(error, EINVAL, "%s holds checkpoints; clone one of them",
			       from->path);
	if (!check_move_depth(from, &to, error))
		return false;

	g_autoptr(ck_entry) entry = ck_entry_copy(from->entry, NULL);
	entry->link_id = entry->link_count = 0;
	entry->directory.seal = (struct ck_seal){0};
	entry->directory.uploaded = entry->directory.uploaded_mark = 0;
	if (S_ISDIR(entry->mode))
		g_clear_pointer(&entry->target, g_free);
	ck_folder *folder = place(step, &to, ck_folder_copy(from->parent, entry));
	if (folder)
		date_directory(step, folder);
	return true;
}

static bool fail_partial(const ck_site *site, GError **error)
{
	return ck_fail(error, EROFS, "%s is partial; `ckptfs undelete` makes it whole", site->path);
}

static bool seal(const struct step *step, GError **error)
{
	const ck_site *site = step->site;

	if (!ck_site_require_entry(site, ENOENT, error) || !ck_seal_check_writable(site, error))
		return false;
	if (!S_ISDIR(site->entry->mode))
		return ck_fail(error, ENOTDIR, "%s is not a directory", site->path);
	if (ck_seal_is_partial(site))
		return fail_partial(site, error);

	if (site->parent && site->entry->directory.totals.checkpoints)
		return ck_fail(
			error, EINVAL,
			"%s holds checkpoints, whose history a seal would end; name a directory "
			"beneath it, or write the parts of one checkpoint in X.tmp and rename that",
			site->path);

	ck_folder *folder = ck_site_open(step->execution->draft, site);
	if (!ck_seal_prepare(folder, site->path, NULL, error))
		return false;
	if (!ck_entry_is_checkpoint(site->entry))
		ck_folder_charge(folder, step->execution->charge);
	ck_seal_apply(step->execution, step->order, folder);
	return true;
}

static bool require_checkpoint(const ck_site *site, GError **error)
{
	return ck_site_require_entry(site, ENOENT, error) &&
	       (ck_entry_is_checkpoint(site->entry) ||
		ck_fail(error, EINVAL, "%s is not a checkpoint; `ckptfs list` shows those that are",
			*site->path ? site->path : "/"));
}

static bool forget(const struct step *step, GError **error)
{
	const ck_site *site = step->site;

	if (!require_checkpoint(site, error))
		return false;
	if (step->change->sealed_at && step->change->sealed_at != site->entry->directory.seal.time)
		return ck_fail(error, ESTALE, "%s was replaced meanwhile", site->path);
	return delete (step, error);
}

static bool pin(const struct step *step, GError **error)
{
	const ck_site *site = step->site;

	if (!require_checkpoint(site, error))
		return false;

	struct ck_seal seal = site->entry->directory.seal;
	seal.pinned = step->change->kind == CK_PIN;
	if (seal.pinned && seal.state == CK_PARTIAL)
		return fail_partial(site, error);
	ck_folder_set_seal(ck_site_open(step->execution->draft, site), &seal);
	return true;
}

static bool undelete(const struct step *step, GError **error)
{
	ck_draft *draft = step->execution->draft;
	ck_folder *trash = ck_draft_top(draft, CK_TRASH, error);
	g_autoptr(ck_entry) deleted = NULL;

	if (!trash || !ck_folder_get(trash, step->change->path, &deleted, error))
		return false;
	if (!deleted || !deleted->target || !S_ISDIR(deleted->mode))
		return ck_fail(error, ENOENT, "the checkpoint is no longer in the trash");

	g_auto(ck_site) to = {0};
	const char *destination = step->change->destination;
	if (!ck_site_find(draft, destination ? destination : deleted->target, &to, error) ||
	    !ck_seal_check_writable(&to, error))
		return false;
	bool is_its_remains = ck_seal_is_partial(&to) &&
			      to.entry->directory.seal.time == deleted->directory.seal.time;
	if (to.entry && !is_its_remains)
		return fail_exists(&to, error);
	if (!check_depth(trash, deleted, to.depth, error))
		return false;

	g_autoptr(ck_entry) entry = ck_entry_copy(deleted, NULL);
	struct ck_item item = {entry, ck_folder_peek(trash, deleted->name)};
	g_clear_pointer(&entry->target, g_free);
	entry->directory.seal.pinned = to.entry && to.entry->directory.seal.pinned;
	ck_folder_put(trash, deleted->name, deleted, (struct ck_item){0});
	place(step, &to, item);
	return true;
}

static bool empty_trash(const struct step *step, GError **error)
{
	ck_folder *trash = ck_draft_top(step->execution->draft, CK_TRASH, error);
	g_autoptr(GPtrArray) entries = trash ? ck_folder_list(trash, "", SIZE_MAX, error) : NULL;

	for (size_t i = 0; entries && i < entries->len; i++) {
		const ck_entry *entry = entries->pdata[i];

		if (ck_trash_time(entry) >= step->change->before)
			break;
		step->execution->activity.deleted_bytes += entry->directory.totals.bytes;
		ck_folder_put(trash, entry->name, entry, (struct ck_item){0});
	}
	return entries;
}

bool ck_rules_execute(struct ck_execution *execution, struct ck_order *order, GError **error)
{
	static rule_fn *const rules[] = {
		[CK_CREATE] = create,
		[CK_WRITE] = write_file,
		[CK_WRITE_FAILED] = write_file,
		[CK_SET_ATTRIBUTES] = set_attributes,
		[CK_SET_XATTR] = set_xattr,
		[CK_UNLINK] = remove_entry,
		[CK_RMDIR] = remove_entry,
		[CK_RENAME] = rename_entry,
		[CK_LINK] = link_entry,
		[CK_CLONE] = clone_entry,
		[CK_SEAL] = seal,
		[CK_FORGET] = forget,
		[CK_PIN] = pin,
		[CK_UNPIN] = pin,
		[CK_UNDELETE] = undelete,
		[CK_EMPTY_TRASH] = empty_trash,
	};
	const struct ck_change *change = &order->change;
	bool in_trash = change->kind == CK_UNDELETE || change->kind == CK_EMPTY_TRASH;
	g_auto(ck_site) site = {0};

	return (in_trash || ck_site_find(execution->draft, change->path, &site, error)) &&
	       rules[change->kind](&(struct step){execution, order, change, &site}, error);
}
