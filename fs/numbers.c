#include "fs/numbers.h"

#include "core/format/checksum.h"

G_STATIC_ASSERT(sizeof(void *) == sizeof(uint64_t));

static uint64_t get(GHashTable *table, uint64_t key)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(table, GSIZE_TO_POINTER(key)));
}

static void set(GHashTable *table, uint64_t key, uint64_t value)
{
	if (value)
		g_hash_table_insert(table, GSIZE_TO_POINTER(key), GSIZE_TO_POINTER(value));
	else
		g_hash_table_remove(table, GSIZE_TO_POINTER(key));
}

/* Fits a signed integer, as Java and SQL need it to, and is never 0 or the top's. */
static uint64_t combine(uint64_t a, uint64_t b)
{
	uint64_t both[] = {a, b};

	return MAX(ck_checksum(both, sizeof(both)) >> 1, CK_TOP_NUMBER + 1);
}

void ck_numbers_init(struct ck_numbers *numbers)
{
	*numbers =
		(struct ck_numbers){g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL), 0};
}

void ck_numbers_clear(struct ck_numbers *numbers)
{
	g_hash_table_unref(numbers->pins);
	g_hash_table_unref(numbers->taken);
}

void ck_number_hold(struct ck_numbers *numbers, uint64_t number)
{
	set(numbers->taken, number, get(numbers->taken, number) + 1);
}

void ck_number_release(struct ck_numbers *numbers, uint64_t number)
{
	set(numbers->taken, number, get(numbers->taken, number) - 1);
}

/* A `number` of 0 removes the pin. */
static void pin(struct ck_numbers *numbers, uint64_t natural, uint64_t number)
{
	uint64_t old = get(numbers->pins, natural);

	if (old)
		ck_number_release(numbers, old);
	if (number)
		ck_number_hold(numbers, number);
	set(numbers->pins, natural, number);
}

uint64_t ck_natural_number(uint64_t directory, const char *name)
{
	return combine(directory, ck_checksum(name, strlen(name)));
}

static uint64_t resolve(struct ck_numbers *numbers, uint64_t natural)
{
	if (!get(numbers->pins, natural) && get(numbers->taken, natural))
		pin(numbers, natural, combine(0, ++numbers->invented));
	return get(numbers->pins, natural) ?: natural;
}

uint64_t ck_number_of(struct ck_numbers *numbers, uint64_t directory, const char *name)
{
	return resolve(numbers, ck_natural_number(directory, name));
}

void ck_number_assign(struct ck_numbers *numbers, uint64_t directory, const char *name,
		      uint64_t number)
{
	pin(numbers, ck_natural_number(directory, name), number);
}

void ck_number_unassign(struct ck_numbers *numbers, uint64_t directory, const char *name)
{
	pin(numbers, ck_natural_number(directory, name), 0);
}

static uint64_t link_group(const ck_entry *entry)
{
	return combine(entry->link_id, ck_checksum(&entry->content.id, sizeof(entry->content.id)));
}

uint64_t ck_number_of_live_link(struct ck_numbers *numbers, uint64_t directory, const char *name,
				const ck_entry *entry)
{
	uint64_t number = get(numbers->pins, ck_natural_number(directory, name));

	if (!number) {
		number = resolve(numbers, link_group(entry));
		ck_number_assign_link(numbers, entry, number);
	}
	return number;
}

uint64_t ck_number_of_link(struct ck_numbers *numbers, uint64_t checkpoint, const ck_entry *entry)
{
	uint64_t group = link_group(entry), natural = combine(checkpoint, group);

	if (!get(numbers->pins, natural) && get(numbers->pins, group)) {
		pin(numbers, natural, get(numbers->pins, group));
		pin(numbers, group, 0);
	}
	return get(numbers->pins, natural) ?: natural;
}

void ck_number_assign_link(struct ck_numbers *numbers, const ck_entry *entry, uint64_t number)
{
	pin(numbers, link_group(entry), number);
}

void ck_number_unassign_link(struct ck_numbers *numbers, const ck_entry *entry)
{
	pin(numbers, link_group(entry), 0);
}
