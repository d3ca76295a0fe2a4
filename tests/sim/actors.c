/* What the simulated hosts do, and which failures each deed may meet. */
#include "core/data/commit.h"
#include "core/data/stream.h"
#include "core/ops/assembly.h"
#include "core/tree/build.h"
#include "tests/sim/simulation.h"

#define SAVE_ATTEMPTS 3

/* An item as it was when somebody began to rely on it, without stopping others from changing it. */
struct sighting {
	struct item *item;
	unsigned changes;
};

bool is_outage(const GError *error)
{
	return ck_error_is(error, EHOSTUNREACH) ||
	       (ck_error_is(error, EIO) && strstr(error->message, "cannot tell whether"));
}

static void expect(const char *deed, const GError *error, bool excused)
{
	world_trace("%s: %s", deed, error ? error->message : "done");
	if (error && !is_outage(error) && !excused)
		world_fail("%s: %s", deed, error->message);
}

static struct sighting sight(struct process *process)
{
	struct item *item = ledger_pick(process->simulation, PRESENT);

	return (struct sighting){item, item ? item->changes : 0};
}

static bool has_changed(struct sighting sighting)
{
	return sighting.item && sighting.item->changes != sighting.changes;
}

/* Where clocks agree, a refresh must show all that was acknowledged before it. */
static bool catch_up(struct process *process, GError **error)
{
	ck_log *log = process->repo->data.log;

	return process->simulation->skew ? ck_log_audit(log, error) : ck_log_refresh(log, 0, error);
}

static void begin(struct item *item)
{
	item->busy = true;
	item->changes++;
}

/* An error that does not say otherwise promises that nothing was changed. */
static void end(struct item *item, const GError *error, enum presence success)
{
	item->busy = false;
	if (!error)
		item->presence = success;
	else if (strstr(error->message, "may yet take effect") || ck_error_is(error, EIO))
		item->presence = IN_DOUBT;
}

static void dawdle(void)
{
	ck_clock_sleep((int64_t)world_below(world_one_in(4) ? 8 * CK_SECOND : CK_SECOND / 4));
}

static struct piece random_piece(const struct simulation *simulation)
{
	if (world_one_in(150))
		return (struct piece){LARGE_FAMILY, world_below(2)};
	return (struct piece){world_below(simulation->families), world_below(simulation->versions)};
}

static struct recipe random_recipe(const struct simulation *simulation)
{
	struct recipe recipe = {.count = 1 + world_below(2)};

	for (size_t i = 0; i < recipe.count; i++)
		recipe.pieces[i] = random_piece(simulation);
	return recipe;
}

struct save {
	struct process *process;
	ck_claim *claim;
	struct sighting source; /* that a file was reused from */
	bool trusts;
};

static bool write_anew(struct save *save, struct recipe *recipe, struct ck_content *content,
		       GError **error)
{
	GArray *memories = save->process->simulation->memories;

	*recipe = random_recipe(save->process->simulation);
	if (!recipe_write(save->claim, recipe, content, error))
		return false;
	g_array_append_vals(memories, &(struct memory){*recipe, *content, NULL}, 1);
	return true;
}

/* Content that anybody wrote at some time, whatever became of it. */
static bool adopt(struct save *save, struct recipe *recipe, struct ck_content *content,
		  GError **error)
{
	GArray *memories = save->process->simulation->memories;
	size_t number = world_below(memories->len);
	struct memory memory = g_array_index(memories, struct memory, number);

	*recipe = memory.recipe;
	*content = memory.content;
	g_array_index(memories, struct memory, number).proof = NULL;
	bool adopted = ck_claim_adopt(save->claim, content, &memory.proof);
	g_bytes_unref(g_array_index(memories, struct memory, number).proof);
	g_array_index(memories, struct memory, number).proof = memory.proof;
	save->trusts |= adopted;
	return adopted || recipe_write(save->claim, recipe, content, error);
}

/* Appends to a file of another checkpoint. */
static bool extend(struct save *save, struct recipe *recipe, struct ck_content *content,
		   GError **error)
{
	ck_repo *repo = save->process->repo;

	save->source = sight(save->process);
	if (!save->source.item || save->source.item->menu.files[0].count == PIECES_MAX)
		return write_anew(save, recipe, content, error);
	if (!catch_up(save->process, error))
		return false;

	uint64_t epoch = ck_log_head(repo->data.log).epoch;
	g_autofree char *path = ck_path_join(save->source.item->path, "0");
	g_autoptr(ck_entry) file = ck_txn_find(repo->txn, path, error);
	if (!file)
		return false;

	g_autoptr(ck_stream) stream = ck_stream_new(save->claim);
	struct piece piece = random_piece(save->process->simulation);
	*recipe = save->source.item->menu.files[0];
	recipe->pieces[recipe->count++] = piece;
	save->trusts = true;
	ck_claim_trust(save->claim, &file->content, epoch);
	return ck_stream_reuse(stream, &file->content, 0, file->content.size, error) &&
	       piece_write(stream, piece, error) && ck_stream_finish(stream, content, error);
}

static bool store_file(struct save *save, struct recipe *recipe, struct ck_content *content,
		       GError **error)
{
	if (world_one_in(4) && save->process->simulation->memories->len)
		return adopt(save, recipe, content, error);
	if (world_one_in(4) && !save->source.item)
		return extend(save, recipe, content, error);
	return write_anew(save, recipe, content, error);
}

static bool store_files(struct save *save, struct menu *menu, ck_entry *top, GError **error)
{
	ck_repo *repo = save->process->repo;
	g_autoptr(GPtrArray) files = ck_entries_new();

	menu->count = 1 + world_below(world_one_in(2) ? 1 : FILES_MAX);
	for (size_t i = 0; i < menu->count; i++) {
		struct ck_content content;

		if (!store_file(save, &menu->files[i], &content, error) ||
		    (world_one_in(6) && !ck_writer_publish(repo->writer, error)))
			return false;
		g_ptr_array_add(files, file_new(i, &content));
		if (world_one_in(3))
			dawdle();
	}
	return ck_tree_fill(repo->tree, save->claim, top, files, error);
}

static bool outlives_holds(const struct simulation *simulation, int64_t began)
{
	return ck_clock_steady() - began + 2 * simulation->skew + CK_SECOND >=
	       simulation->compaction.keep_unfinished;
}

/*
 * These hosts have no cache, so a chunk that compaction takes before it is under a hold cannot be
 * had again, and the save is told to start over. Under a hold, that must never happen.
 */
static bool try_save(struct process *process)
{
	ck_repo *repo = process->repo;
	int64_t began = ck_clock_steady();
	g_autoptr(ck_claim) claim = ck_claim_new(repo->writer);
	g_autoptr(ck_entry) top = ck_entry_new("", S_IFDIR | 0755);
	struct item *item = ledger_add(process->simulation, &(struct menu){0});
	struct save save = {.process = process, .claim = claim};
	bool publishes = world_one_in(3);
	g_autoptr(GError) error = NULL;

	world_trace("saving %s", item->path);
	if (!store_files(&save, &item->menu, top, &error) ||
	    (publishes && !ck_writer_publish(repo->writer, &error))) {
		expect("store", error, has_changed(save.source));
		return true;
	}

	bool held = publishes && !save.trusts && ck_claim_check(claim, NULL);
	if (world_one_in(2))
		dawdle();
	begin(item);
	ck_assembly_commit(repo, item->path, top, claim, CK_THEN_SEAL, 0, &error);
	end(item, error, PRESENT);

	bool is_stale = ck_error_is(error, ESTALE);
	expect("save", error, is_stale && (!held || outlives_holds(process->simulation, began)));
	return !is_stale;
}

static void save(struct process *process)
{
	int64_t began = ck_clock_steady();

	for (unsigned i = 0; i < SAVE_ATTEMPTS; i++)
		if (try_save(process))
			return;
	if (process->simulation->compaction.grace && !outlives_holds(process->simulation, began))
		world_fail("compaction spoiled every attempt at a save");
}

static void save_by_rename(struct process *process)
{
	struct item *item = ledger_add(process->simulation,
				       &(struct menu){1, {random_recipe(process->simulation)}});
	g_autoptr(GError) error = NULL;

	begin(item);
	menu_save_by_rename(process->repo, item->path, &item->menu, &error);
	end(item, error, PRESENT);
	expect("save by rename", error, ck_error_is(error, ESTALE));
}

static bool apply(struct process *process, struct ck_change change, GError **error)
{
	world_trace("change %d to %s", change.kind, change.path);
	return catch_up(process, error) && ck_txn_apply(process->repo->txn, &change, error);
}

static void clone_item(struct process *process)
{
	struct sighting source = sight(process);
	if (!source.item)
		return;

	struct item *copy = ledger_add(process->simulation, &source.item->menu);
	struct ck_change change = {.kind = CK_CLONE,
				   .flags = CK_MAKE_PARENTS,
				   .path = source.item->path,
				   .destination = copy->path};
	g_autoptr(GError) error = NULL;

	copy->sealed = false;
	begin(copy);
	apply(process, change, &error);
	end(copy, error, PRESENT);
	expect("clone", error, has_changed(source) && ck_error_is(error, ENOENT));
}

/* A clone is sealed on the way, so that it can be forgotten. */
static void rename_item(struct process *process, struct item *from)
{
	struct item *to = ledger_add(process->simulation, &from->menu);
	struct ck_change change = {.kind = CK_RENAME,
				   .flags = CK_MAKE_PARENTS | CK_THEN_SEAL | CK_EXCLUSIVE,
				   .path = from->path,
				   .destination = to->path};
	g_autoptr(GError) error = NULL;

	begin(from);
	begin(to);
	apply(process, change, &error);
	end(from, error, ABSENT);
	end(to, error, PRESENT);
	expect("rename", error, false);
}

static void move_or_forget(struct process *process)
{
	struct item *item = ledger_pick(process->simulation, PRESENT);
	g_autoptr(GError) error = NULL;

	if (!item)
		return;
	if (!item->sealed || world_one_in(8)) {
		rename_item(process, item);
		return;
	}
	begin(item);
	item->trashed_at = ck_clock_steady();
	apply(process, (struct ck_change){.kind = CK_FORGET, .path = item->path}, &error);
	end(item, error, TRASHED);
	expect("forget", error, false);
}

static void undelete(struct process *process)
{
	struct simulation *simulation = process->simulation;
	struct item *item = ledger_pick(simulation, TRASHED);
	g_autoptr(ck_entry) entry = NULL;
	g_autoptr(GError) error = NULL;

	if (!item)
		return;
	begin(item);
	if (catch_up(process, &error) &&
	    ledger_find_in_trash(simulation, process->repo, item, &entry, &error) && entry)
		apply(process, (struct ck_change){.kind = CK_UNDELETE, .path = entry->name},
		      &error);
	end(item, error, entry ? PRESENT : ABSENT);
	expect("undelete", error, ck_error_is(error, ENOENT));
}

static void post(struct process *process)
{
	struct journal *journal = process->journal;
	g_autoptr(ck_entry) file = ck_entry_new("", S_IFREG | 0644);
	g_autofree char *path = g_strdup_printf("%s/%04u", journal->path, journal->posted);
	struct ck_change change = {.kind = CK_CREATE,
				   .flags = CK_MAKE_PARENTS | CK_EXCLUSIVE,
				   .path = path,
				   .entry = file};
	g_autoptr(GError) error = NULL;

	if (ck_txn_post(process->repo->txn, &change, &error))
		journal->posted++;
	if (!error && world_one_in(2)) {
		g_autoptr(ck_ticket) barrier = ck_txn_barrier(process->repo->txn);

		if (ck_ticket_wait(barrier, -1, &error))
			journal->durable = journal->posted;
	}
	expect("post", error, false);
}

/* Nothing stops a compaction from moving what it reads, after the name was looked up. */
static void read_item(struct process *process)
{
	struct sighting sighting = sight(process);
	g_autoptr(GError) error = NULL;

	if (!sighting.item)
		return;

	g_autoptr(ck_entry) entry =
		catch_up(process, &error)
			? ck_txn_find(process->repo->txn, sighting.item->path, &error)
			: NULL;
	dawdle();
	if (entry)
		menu_compare(process->repo, entry, &sighting.item->menu, &error);
	expect("read", error, has_changed(sighting));
}

static void verify(struct process *process)
{
	g_autoptr(GError) error = NULL;

	repository_verify(process->repo, &error);
	expect("verify", error, ck_error_is(error, EBUSY));
}

static void compact(struct process *process)
{
	struct ck_compact_options options = process->simulation->compaction;
	g_autoptr(GError) error = NULL;

	options.execute = !world_one_in(8);
	options.schedule = !world_one_in(8);
	options.newest_first = world_one_in(2);
	world_trace("compacting");
	compact_with(process->repo, options, &error);
	expect("compact", error, ck_error_is(error, ESTALE) || ck_error_is(error, EAGAIN));
}

static void schedule(struct process *process)
{
	g_autoptr(GError) error = NULL;

	ck_compact_schedule_if_due(process->repo, 1, NULL, &error);
	expect("schedule", error, false);
}

static void fold(struct process *process)
{
	g_autoptr(GError) error = NULL;

	world_trace("folding");
	if (catch_up(process, &error))
		ck_writer_fold(process->repo->writer, 0, &error);
	expect("fold", error, false);
}

void act(struct process *process, enum role role)
{
	static void (*const writing[])(struct process *) = {
		save,		save,		save,		save,
		save,		save_by_rename, move_or_forget, move_or_forget,
		move_or_forget, move_or_forget, move_or_forget, clone_item,
		undelete,	post,		post,		schedule,
	};

	dawdle();
	if (role == WRITER)
		writing[world_below(G_N_ELEMENTS(writing))](process);
	else if (role == READER)
		(world_one_in(8) ? verify : read_item)(process);
	else
		(role == COMPACTOR ? compact : fold)(process);
}
