#include "tests/sim/simulation.h"

static void free_item(void *item)
{
	g_free(((struct item *)item)->path);
	g_free(item);
}

static void free_journal(void *journal)
{
	g_free(((struct journal *)journal)->path);
	g_free(journal);
}

static void clear_memory(void *memory)
{
	g_bytes_unref(((struct memory *)memory)->proof);
}

void ledger_open(struct simulation *simulation)
{
	simulation->items = g_ptr_array_new_with_free_func(free_item);
	simulation->journals = g_ptr_array_new_with_free_func(free_journal);
	simulation->memories = g_array_new(false, false, sizeof(struct memory));
	g_array_set_clear_func(simulation->memories, clear_memory);
}

void ledger_close(struct simulation *simulation)
{
	g_ptr_array_unref(simulation->items);
	g_ptr_array_unref(simulation->journals);
	g_array_unref(simulation->memories);
}

struct item *ledger_add(struct simulation *simulation, const struct menu *menu)
{
	struct item *item = g_new(struct item, 1);

	*item = (struct item){
		.path = g_strdup_printf("job-%d/%u", world_one_in(2), simulation->items->len),
		.menu = *menu,
		.sealed = true,
	};
	g_ptr_array_add(simulation->items, item);
	return item;
}

struct item *ledger_pick(struct simulation *simulation, enum presence presence)
{
	struct item *picked = NULL;

	for (size_t i = 0, seen = 0; i < simulation->items->len; i++) {
		struct item *item = simulation->items->pdata[i];

		if (item->presence == presence && !item->busy && world_one_in(++seen))
			picked = item;
	}
	return picked;
}

struct journal *ledger_add_journal(struct simulation *simulation)
{
	struct journal *journal = g_new0(struct journal, 1);

	journal->path = g_strdup_printf("journal-%u", simulation->journals->len);
	g_ptr_array_add(simulation->journals, journal);
	return journal;
}

bool ledger_find_in_trash(const struct simulation *simulation, ck_repo *repo,
			  const struct item *item, ck_entry **entry, GError **error)
{
	g_autoptr(GPtrArray) entries = ck_txn_list_trash(repo->txn, error);
	if (!entries)
		return false;

	for (size_t i = 0; i < entries->len; i++) {
		if (!g_str_equal(((ck_entry *)entries->pdata[i])->target, item->path))
			continue;
		if (*entry)
			world_fail("%s is in the trash twice", item->path);
		*entry = ck_entry_ref(entries->pdata[i]);
	}
	if (!*entry && ck_clock_steady() - item->trashed_at + 2 * simulation->skew <
			       simulation->compaction.keep_deleted)
		world_fail("%s left the trash early", item->path);
	return true;
}

static void check_item(const struct simulation *simulation, ck_repo *repo, const struct item *item)
{
	g_autoptr(ck_entry) entry = ck_txn_find(repo->txn, item->path, NULL);

	if (item->presence != IN_DOUBT && (item->presence == PRESENT) != (entry != NULL))
		world_fail(entry ? "%s should not exist" : "%s is lost", item->path);
	if (item->presence == TRASHED)
		MUST(ledger_find_in_trash(simulation, repo, item, &entry, &error));
	if (entry && entry->directory.seal.state != (item->sealed ? CK_SEALED : CK_UNSEALED))
		world_fail("%s has the wrong seal", item->path);
	if (entry)
		MUST(menu_compare(repo, entry, &item->menu, &error));
}

static void check_journal(ck_repo *repo, const struct journal *journal)
{
	g_autoptr(GPtrArray) entries = ck_txn_list(repo->txn, journal->path, "", SIZE_MAX, NULL);
	size_t count = entries ? entries->len : 0;

	if (count < journal->durable || count > journal->posted)
		world_fail("%s has %zu names, though %u were durable and %u posted", journal->path,
			   count, journal->durable, journal->posted);
	for (size_t i = 0; i < count; i++)
		if (g_ascii_strtoull(((ck_entry *)entries->pdata[i])->name, NULL, 10) != i)
			world_fail("%s has a gap at %zu", journal->path, i);
}

void ledger_check(const struct simulation *simulation)
{
	g_autoptr(ck_repo) repo = host_new(simulation->store, &simulation->options);

	for (size_t i = 0; i < simulation->items->len; i++)
		check_item(simulation, repo, simulation->items->pdata[i]);
	for (size_t i = 0; i < simulation->journals->len; i++)
		check_journal(repo, simulation->journals->pdata[i]);
	MUST(repository_verify(repo, &error));
}
