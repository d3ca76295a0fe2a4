#include "core/format/entry.h"

#include "core/format/xattrs.h"
#include "core/util/clock.h"

#include <stdatomic.h>

/* Which optional fields follow an entry's fixed ones. */
enum {
	HAS_ATIME = 1 << 0,
	HAS_XATTRS = 1 << 1,
	HAS_LINK = 1 << 2,
	HAS_TARGET = 1 << 3,
	WRITE_FAILED = 1 << 4,
	ALL_FIELDS = (1 << 5) - 1,
};

enum {
	SEAL_STATE = 3,
	SEAL_PINNED = 1 << 2,
	SEAL_BY_FLINK = 1 << 3,
	SEAL_ALL = (1 << 4) - 1,
};

#define PATH_SIZE_MAX (CK_DEPTH_MAX * (CK_NAME_MAX + 1))

struct counted_entry {
	ck_entry entry;
	atomic_uint references;
	char name[];
};

ck_entry *ck_entry_new(const char *name, uint32_t mode)
{
	return ck_entry_copy(&(ck_entry){.name = (char *)name, .mode = mode}, NULL);
}

ck_entry *ck_entry_copy(const ck_entry *entry, const char *name)
{
	name = name ? name : entry->name;
	size_t size = strlen(name) + 1;
	struct counted_entry *copy = g_malloc(sizeof(*copy) + size);

	atomic_init(&copy->references, 1);
	copy->entry = *entry;
	copy->entry.name = memcpy(copy->name, name, size);
	copy->entry.target = g_strdup(entry->target);
	if (entry->xattrs)
		g_bytes_ref(entry->xattrs);
	return &copy->entry;
}

ck_entry *ck_entry_ref(ck_entry *entry)
{
	((struct counted_entry *)entry)->references++;
	return entry;
}

void ck_entry_unref(ck_entry *entry)
{
	if (!entry || --((struct counted_entry *)entry)->references)
		return;
	g_free(entry->target);
	g_bytes_unref(entry->xattrs);
	g_free(entry);
}

GPtrArray *ck_entries_new(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)ck_entry_unref);
}

struct ck_totals ck_entry_totals(const ck_entry *entry)
{
	if (!S_ISDIR(entry->mode))
		return (struct ck_totals){
			.files = 1,
			.bytes = entry->content.size,
			.failed_writes = entry->write_failed,
		};

	struct ck_totals totals = entry->directory.totals;
	totals.directories++;
	totals.checkpoints += ck_entry_is_checkpoint(entry);
	totals.pins += entry->directory.seal.pinned;
	return totals;
}

/* Unsigned arithmetic wraps, so a factor of UINT64_MAX subtracts. */
static void add_scaled(struct ck_totals *totals, struct ck_totals other, uint64_t factor)
{
	totals->files += factor * other.files;
	totals->bytes += factor * other.bytes;
	totals->directories += factor * other.directories;
	totals->checkpoints += factor * other.checkpoints;
	totals->pins += factor * other.pins;
	totals->failed_writes += factor * other.failed_writes;
}

void ck_totals_add(struct ck_totals *totals, struct ck_totals more)
{
	add_scaled(totals, more, 1);
}

void ck_totals_subtract(struct ck_totals *totals, struct ck_totals less)
{
	add_scaled(totals, less, UINT64_MAX);
}

bool ck_name_check(const char *name, GError **error)
{
	if (strlen(name) > CK_NAME_MAX)
		return ck_fail(error, ENAMETOOLONG, "a name takes at most %d bytes", CK_NAME_MAX);
	if (!*name || g_str_equal(name, ".") || g_str_equal(name, "..") || strchr(name, '/'))
		return ck_fail(error, EINVAL, "\"%s\" cannot be a name", name);
	return true;
}

static void put_time(GByteArray *out, struct timespec time)
{
	ck_wire_put_signed(out, time.tv_sec);
	ck_wire_put_number(out, time.tv_nsec);
}

static struct timespec get_time(struct ck_wire *in)
{
	struct timespec time = {.tv_sec = ck_wire_get_signed(in)};

	time.tv_nsec = (long)ck_wire_get_number(in, CK_SECOND - 1);
	return time;
}

static void put_directory(GByteArray *out, const ck_entry *entry)
{
	const struct ck_directory *directory = &entry->directory;
	const struct ck_totals *totals = &directory->totals;
	const struct ck_seal *seal = &directory->seal;
	const uint64_t numbers[] = {
		directory->children,
		totals->files,
		totals->bytes,
		totals->directories,
		totals->checkpoints,
		totals->pins,
		totals->failed_writes,
		directory->created,
		directory->last_event,
		directory->uploaded,
		directory->uploaded_mark,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		ck_wire_put_number(out, numbers[i]);
	if (directory->children)
		ck_wire_put(out, &entry->content.id, sizeof(entry->content.id));
	ck_wire_put_number(out, seal->state | (seal->pinned ? SEAL_PINNED : 0) |
					(seal->by_flink ? SEAL_BY_FLINK : 0));
	if (seal->state == CK_UNSEALED)
		return;
	ck_wire_put_number(out, seal->time);
	ck_wire_put_number(out, seal->duration);
	ck_wire_put_number(out, seal->files);
	ck_wire_put_number(out, seal->bytes);
	ck_wire_put_number(out, seal->uploaded);
}

static uint64_t get_amount(struct ck_wire *in)
{
	return ck_wire_get_number(in, UINT64_MAX);
}

static void get_seal(struct ck_wire *in, struct ck_seal *seal)
{
	unsigned flags = ck_wire_get_number(in, SEAL_ALL);

	if (!flags)
		return;
	seal->state = flags & SEAL_STATE;
	seal->pinned = flags & SEAL_PINNED;
	seal->by_flink = flags & SEAL_BY_FLINK;
	ck_wire_require(in, seal->state == CK_SEALED || seal->state == CK_PARTIAL);
	seal->time = ck_wire_get_time(in);
	seal->duration = ck_wire_get_time(in);
	seal->files = get_amount(in);
	seal->bytes = get_amount(in);
	seal->uploaded = get_amount(in);
}

static void get_directory(struct ck_wire *in, ck_entry *entry)
{
	struct ck_directory *directory = &entry->directory;

	directory->children = get_amount(in);
	directory->totals.files = get_amount(in);
	directory->totals.bytes = get_amount(in);
	directory->totals.directories = get_amount(in);
	directory->totals.checkpoints = get_amount(in);
	directory->totals.pins = get_amount(in);
	directory->totals.failed_writes = get_amount(in);
	directory->created = ck_wire_get_time(in);
	directory->last_event = ck_wire_get_time(in);
	directory->uploaded = get_amount(in);
	directory->uploaded_mark = get_amount(in);
	if (directory->children)
		ck_wire_get(in, &entry->content.id, sizeof(entry->content.id));
	get_seal(in, &directory->seal);
}

void ck_entry_encode(GByteArray *out, const ck_entry *entry)
{
	ck_wire_put_string(out, ck_span_of_text(entry->name));
	ck_wire_put_number(out, entry->mode);
	ck_wire_put_number(out, entry->uid);
	ck_wire_put_number(out, entry->gid);
	put_time(out, entry->mtime);
	ck_wire_put_number(
		out, (entry->has_atime ? HAS_ATIME : 0) | (entry->xattrs ? HAS_XATTRS : 0) |
			     (entry->link_id ? HAS_LINK : 0) | (entry->target ? HAS_TARGET : 0) |
			     (entry->write_failed ? WRITE_FAILED : 0));
	if (entry->has_atime)
		put_time(out, entry->atime);
	if (entry->xattrs)
		ck_wire_put_string(out, ck_span_of(entry->xattrs));
	if (entry->link_id) {
		ck_wire_put_u64(out, entry->link_id);
		ck_wire_put_number(out, entry->link_count);
	}
	if (entry->target)
		ck_wire_put_string(out, ck_span_of_text(entry->target));

	if (S_ISREG(entry->mode))
		ck_content_encode(out, &entry->content);
	else if (S_ISDIR(entry->mode))
		put_directory(out, entry);
	else if (S_ISCHR(entry->mode) || S_ISBLK(entry->mode))
		ck_wire_put_number(out, entry->device);
}

static void get_optional_fields(struct ck_wire *in, ck_entry *entry)
{
	unsigned fields = ck_wire_get_number(in, ALL_FIELDS);

	entry->write_failed = fields & WRITE_FAILED;
	entry->has_atime = fields & HAS_ATIME;
	if (entry->has_atime)
		entry->atime = get_time(in);
	if (fields & HAS_XATTRS) {
		struct ck_span xattrs = ck_wire_get_string(in, CK_XATTRS_MAX);

		ck_wire_require(in, xattrs.size && ck_xattrs_are_valid(xattrs));
		entry->xattrs = g_bytes_new(xattrs.bytes, xattrs.size);
	}
	if (fields & HAS_LINK) {
		entry->link_id = ck_wire_get_u64(in);
		entry->link_count = ck_wire_get_number(in, UINT32_MAX);
		ck_wire_require(in, !S_ISDIR(entry->mode));
	}
	if (fields & HAS_TARGET)
		entry->target =
			ck_wire_get_text(in, S_ISLNK(entry->mode) ? CK_TARGET_MAX : PATH_SIZE_MAX);
}

ck_entry *ck_entry_decode(struct ck_wire *in)
{
	g_autofree char *name = ck_wire_get_text(in, CK_NAME_MAX);
	ck_entry *entry = ck_entry_new(name, ck_wire_get_number(in, UINT16_MAX));

	ck_wire_require(in, ck_name_check(name, NULL));
	entry->uid = ck_wire_get_number(in, UINT32_MAX);
	entry->gid = ck_wire_get_number(in, UINT32_MAX);
	entry->mtime = get_time(in);
	get_optional_fields(in, entry);

	if (S_ISREG(entry->mode))
		entry->content = ck_content_decode(in);
	else if (S_ISDIR(entry->mode))
		get_directory(in, entry);
	else if (S_ISCHR(entry->mode) || S_ISBLK(entry->mode))
		entry->device = get_amount(in);
	else if (S_ISLNK(entry->mode))
		ck_wire_require(in, entry->target);
	else
		ck_wire_require(in, S_ISFIFO(entry->mode) || S_ISSOCK(entry->mode));
	return entry;
}
