#include "core/ops/copy.h"

#include "core/data/flow.h"
#include "core/data/stream.h"
#include "core/ops/assembly.h"
#include "core/ops/history.h"
#include "core/ops/restore.h"
#include "core/ops/stat_cache.h"
#include "core/util/clock.h"

struct copying {
	ck_repo *from, *to;
	struct ck_progress *progress;
	struct ck_copy_report *report;
	ck_stat_cache *stat_cache; /* of `to` */
};

/* The work for one commit. */
struct transfer {
	struct copying *copying;
	ck_claim *claim;
	ck_flow *flow;
	ck_group *finishers;
	ck_assembly *assembly; /* that the walk is in */
};

struct file {
	struct transfer *transfer;
	ck_assembly *assembly;
	ck_entry *entry; /* its content is the source's until the stream is finished */
	ck_stream *stream;
};

/* Under other keys, content has another id. The stat cache remembers which. */
static struct ck_stamp stamp_of(const struct ck_content *content)
{
	struct ck_stamp stamp = {.version = {(int64_t)content->size, content->height}};

	memcpy(stamp.source, &content->id, sizeof(stamp.source));
	memcpy(stamp.version + 2, &content->id, sizeof(content->id));
	return stamp;
}

static bool skip_to(struct file *file, uint64_t offset, GError **error)
{
	uint64_t hole = offset - ck_stream_size(file->stream);

	ck_progress_add(file->transfer->copying->progress, 0, hole);
	return !hole || ck_stream_hole(file->stream, hole, error);
}

static bool write_file(void *context, uint64_t offset, const struct iovec *pieces, size_t count,
		       GError **error)
{
	struct file *file = context;
	struct ck_progress *progress = file->transfer->copying->progress;

	if (!skip_to(file, offset, error))
		return false;
	for (size_t i = 0; i < count; i++) {
		if (!ck_stream_write(file->stream, pieces[i].iov_base, pieces[i].iov_len, error))
			return false;
		ck_progress_add(progress, 0, pieces[i].iov_len);
	}
	return ck_progress_check(progress, error);
}

static bool release_file(struct file *file, bool done, GError **error)
{
	ck_assembly *assembly = file->assembly;

	ck_stream_free(file->stream);
	g_free(file);
	return ck_assembly_release(assembly, done, error);
}

static bool finish_file(void *task, GError **error)
{
	struct file *file = task;
	struct copying *copying = file->transfer->copying;
	struct ck_content *content = &file->entry->content;
	struct ck_stamp stamp = stamp_of(content);
	bool done = skip_to(file, content->size, error) &&
		    ck_stream_finish(file->stream, content, error);

	if (done)
		ck_stat_cache_remember(copying->stat_cache, &stamp,
				       &(struct ck_note){.content = *content});
	return release_file(file, done, error);
}

/* Finishing is all the work on a small file, and the flow closes one file at a time. */
static bool close_file(void *context, bool whole, GError **error)
{
	struct file *file = context;
	ck_group *finishers = file->transfer->finishers;

	if (!whole) {
		release_file(file, false, NULL);
		return true;
	}
	ck_group_run(finishers, finish_file, file);
	return ck_group_check(finishers, error);
}

static bool is_stored(struct transfer *transfer, struct ck_content *content)
{
	struct ck_stamp stamp = stamp_of(content);
	g_autoptr(GBytes) proof = NULL;
	struct ck_note note;

	if (ck_stat_cache_recall(transfer->copying->stat_cache, &stamp, transfer->claim, &note)) {
		*content = note.content;
		return true;
	}
	return ck_claim_adopt(transfer->claim, content, &proof);
}

/* An unshared copy; of a directory, without its contents. */
static ck_entry *blank_copy(const ck_entry *entry)
{
	ck_entry *copy = ck_entry_copy(entry, NULL);

	if (S_ISDIR(entry->mode)) {
		copy->content = (struct ck_content){0};
		copy->directory = (struct ck_directory){0};
	}
	return copy;
}

static bool add_entry(struct transfer *transfer, const char *path, const ck_entry *original,
		      GError **error)
{
	struct ck_progress *progress = transfer->copying->progress;
	g_autoptr(ck_entry) entry = blank_copy(original);

	if (!ck_progress_check(progress, error) || !ck_check_whole(path, original, error))
		return false;
	if (S_ISDIR(entry->mode)) {
		transfer->assembly = ck_assembly_enter(transfer->assembly, entry);
		return true;
	}

	ck_assembly_add(transfer->assembly, entry);
	if (!S_ISREG(entry->mode) || is_stored(transfer, &entry->content)) {
		ck_progress_add(progress, 1, entry->content.size);
		return true;
	}

	struct file *file = g_new(struct file, 1);
	*file = (struct file){transfer, ck_assembly_hold(transfer->assembly), entry,
			      ck_stream_new(transfer->claim)};
	ck_progress_add(progress, 1, 0);
	return ck_flow_add(transfer->flow, path, &original->content, file, error);
}

static bool pop_assembly(struct transfer *transfer, bool done, GError **error)
{
	ck_assembly *assembly = transfer->assembly;

	transfer->assembly = assembly->parent;
	return ck_assembly_release(assembly, done, error);
}

static enum ck_walk enter(const char *path, ck_entry *entry, void *context, GError **error)
{
	return add_entry(context, path, entry, error) ? CK_WALK_ON : CK_WALK_FAIL;
}

static bool leave(const char *path, ck_entry *directory, void *context, GError **error)
{
	return pop_assembly(context, true, error);
}

/* Stores `original`, with all beneath it, under `claim`. Returns its entry there. */
static ck_entry *transfer_entry(struct copying *copying, const char *path, ck_entry *original,
				ck_claim *claim, GError **error)
{
	static const struct ck_flow_sink sink = {write_file, close_file, NULL, true};
	unsigned cores = copying->to->data.cores;
	g_autoptr(ck_pool) pool = ck_pool_new(cores);
	g_autoptr(ck_group) finishers = ck_group_new(pool, 2 * cores);
	g_autoptr(ck_entry) holder = ck_entry_new("", S_IFDIR);
	struct transfer transfer = {copying, claim, ck_flow_new(copying->from->reader, &sink),
				    finishers, ck_assembly_top(copying->to, claim, holder, "")};
	struct ck_visitor visitor = {enter, leave, &transfer};
	g_autoptr(GPtrArray) held = g_ptr_array_ref(transfer.assembly->children);

	bool done = ck_tree_check_size(original, error) &&
		    add_entry(&transfer, path, original, error) &&
		    (!S_ISDIR(original->mode) ||
		     (ck_tree_walk(copying->from->tree, original, path, &visitor, error) &&
		      pop_assembly(&transfer, true, error))) &&
		    ck_flow_finish(transfer.flow, error) && ck_group_wait(finishers, error);
	ck_flow_free(transfer.flow);
	ck_group_wait(finishers, NULL);
	/* The holder itself is never written. */
	while (transfer.assembly)
		pop_assembly(&transfer, false, NULL);
	return done ? ck_entry_ref(held->pdata[0]) : NULL;
}

static bool copy_entry(struct copying *copying, const char *path, ck_entry *original,
		       GError **error)
{
	if (!ck_assembly_check_name(copying->to, path, error))
		return ck_fail_within(error, "in the destination: ");

	int64_t started = ck_clock_wall();
	g_autoptr(ck_claim) claim = ck_claim_new(copying->to->writer);
	g_autoptr(ck_entry) entry = transfer_entry(copying, path, original, claim, error);
	if (!entry)
		return false;

	const struct ck_seal *seal = &original->directory.seal;
	unsigned flags = 0;
	if (ck_entry_is_checkpoint(original)) {
		entry->directory.seal = *seal;
		flags = CK_THEN_SEAL | (seal->by_flink ? CK_BY_FLINK : 0);
	}
	if (!ck_assembly_commit(copying->to, path, entry, claim, flags, started, error))
		return false;
	copying->report->files += ck_entry_totals(entry).files;
	copying->report->bytes += ck_entry_totals(entry).bytes;
	return true;
}

/* Flink gives each shared file a new, random name, so one that is there already is the same. */
static enum ck_walk copy_shared(const char *path, ck_entry *entry, void *context, GError **error)
{
	struct copying *copying = context;
	g_autoptr(ck_entry) present = ck_txn_find(copying->to->txn, path, NULL);

	if (present && S_ISDIR(present->mode) && S_ISDIR(entry->mode))
		return CK_WALK_ON;
	if (present && S_ISREG(present->mode) && present->content.size == entry->content.size)
		return CK_WALK_SKIP;

	struct ck_totals totals = ck_entry_totals(entry);
	ck_progress_expect(copying->progress, totals.files, totals.bytes);
	return copy_entry(copying, path, entry, error) ? CK_WALK_SKIP : CK_WALK_FAIL;
}

static bool copy_checkpoint(struct copying *copying, const struct ck_checkpoint *checkpoint,
			    GError **error)
{
	g_autofree char *path = NULL;
	g_autoptr(ck_entry) shared =
		ck_flink_shared(copying->from, checkpoint->path, checkpoint->entry, &path);
	enum ck_walk next = shared ? copy_shared(path, shared, copying, error) : CK_WALK_SKIP;
	struct ck_visitor visitor = {.enter = copy_shared, .context = copying};

	if (next == CK_WALK_FAIL ||
	    (next == CK_WALK_ON &&
	     !ck_tree_walk(copying->from->tree, shared, path, &visitor, error)) ||
	    !copy_entry(copying, checkpoint->path, checkpoint->entry, error))
		return false;
	copying->report->copied++;
	return true;
}

static bool is_present(ck_repo *repo, const char *path, const ck_entry *checkpoint)
{
	g_autoptr(ck_entry) entry = ck_txn_find(repo->txn, path, NULL);
	const struct ck_directory *original = &checkpoint->directory;

	return entry && entry->directory.seal.state == CK_SEALED &&
	       entry->directory.seal.time == original->seal.time &&
	       entry->directory.totals.files == original->totals.files &&
	       entry->directory.totals.bytes == original->totals.bytes;
}

/* Leaves in `checkpoints` those that have to be copied. */
static void keep_missing(struct copying *copying, GPtrArray *checkpoints)
{
	for (unsigned i = checkpoints->len; i--;) {
		const struct ck_checkpoint *checkpoint = checkpoints->pdata[i];
		const struct ck_directory *directory = &checkpoint->entry->directory;

		if (directory->seal.state == CK_PARTIAL) {
			g_warning("%s is partial, and is not copied", checkpoint->path);
			g_ptr_array_remove_index(checkpoints, i);
		} else if (is_present(copying->to, checkpoint->path, checkpoint->entry)) {
			copying->report->present++;
			g_ptr_array_remove_index(checkpoints, i);
		} else {
			ck_progress_expect(copying->progress, directory->totals.files,
					   directory->totals.bytes);
		}
	}
}

bool ck_copy(ck_repo *from, ck_repo *to, const char *path, struct ck_progress *progress,
	     struct ck_copy_report *report, GError **error)
{
	g_autoptr(ck_entry) entry = ck_history_find(from, path, error);
	if (!entry || !ck_check_whole(path, entry, error))
		return false;
	if (*path && !ck_entry_is_checkpoint(entry) && !entry->directory.totals.checkpoints)
		return ck_fail(error, EINVAL, "%s is not a checkpoint, and holds none", path);

	/* Oldest first, so that each is stored as deltas against the one before. */
	g_autoptr(GPtrArray) checkpoints = ck_history_list(from, path, NULL, error);
	if (!checkpoints)
		return false;

	g_autoptr(ck_stat_cache) stat_cache = ck_stat_cache_open(to->kv);
	struct copying copying = {from, to, progress, report, stat_cache};
	keep_missing(&copying, checkpoints);
	for (unsigned i = 0; i < checkpoints->len; i++)
		if (!copy_checkpoint(&copying, checkpoints->pdata[i], error))
			return false;
	return true;
}
