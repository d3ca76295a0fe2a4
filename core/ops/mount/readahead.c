#include "core/ops/mount/readahead.h"

#include "core/data/extents.h"
#include "core/util/clock.h"
#include "core/util/scope.h"

#define WINDOW_MAX (40 * CK_MIB)
#define GROWTH 16 /* of the window, over what was read in sequence */
#define STREAK_MIN (128 * CK_KIB)
#define SMALL_FILE CK_MIB
#define SMALL_STEP_MAX (16 * CK_MIB)
#define PAUSE_MAX (2 * CK_SECOND) /* between the files of one copy */
#define DIRECTORIES_MAX 16
#define LISTING_MAX 131072

struct sibling {
	ck_entry *entry;
	uint64_t number;
	uint64_t fetched;
	bool read;
};

struct directory {
	struct ck_id id;
	GArray *by_name;      /* struct sibling, for each regular file */
	GPtrArray *large[2];  /* those that are not small: by number, then by name */
	size_t last;	      /* the one read last */
	size_t steps_by_name; /* how many were read in a row in that order */
	size_t next_small;
	uint64_t small_fetched, small_read;
};

struct ck_readahead {
	ck_repo *repo;
	ck_number_fn *number_of;
	pthread_mutex_t cursors_lock; /* guards every struct ck_readers */
	_Atomic uint64_t momentum;    /* how far to run on past a file */

	pthread_mutex_t lock; /* guards the rest */
	GQueue directories;   /* the last used first */
	int64_t last_file_at;
};

ck_readahead *ck_readahead_new(ck_repo *repo, ck_number_fn *number_of)
{
	ck_readahead *readahead = g_new(ck_readahead, 1);

	*readahead = (ck_readahead){
		.repo = repo,
		.number_of = number_of,
		.cursors_lock = PTHREAD_MUTEX_INITIALIZER,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	return readahead;
}

static void free_directory(void *pointer)
{
	struct directory *directory = pointer;

	g_array_unref(directory->by_name);
	g_ptr_array_unref(directory->large[0]);
	g_ptr_array_unref(directory->large[1]);
	g_free(directory);
}

void ck_readahead_free(ck_readahead *readahead)
{
	g_queue_clear_full(&readahead->directories, free_directory);
	g_free(readahead);
}

/* The kernel's own read-ahead sends neighbouring requests at once, in no certain order. */
static bool is_near(const struct ck_cursor *cursor, uint64_t offset, size_t size)
{
	uint64_t slack = size < STREAK_MIN ? size : 8 * size;

	return offset + slack >= cursor->next && offset <= cursor->next + slack;
}

static struct ck_cursor *cursor_for(struct ck_readers *readers, uint64_t offset, size_t size)
{
	struct ck_cursor *cursors = readers->cursors;
	size_t i = 0;

	while (i < G_N_ELEMENTS(readers->cursors) - 1 && !is_near(&cursors[i], offset, size))
		i++;

	struct ck_cursor found =
		is_near(&cursors[i], offset, size) ? cursors[i] : (struct ck_cursor){0};
	memmove(cursors + 1, cursors, i * sizeof(found));
	cursors[0] = found;
	return cursors;
}

/* Whether the window reaches the file's end. [*start, *end) is what it newly covers. */
static bool move_window(ck_readahead *readahead, struct ck_readers *readers, uint64_t file_size,
			uint64_t *start, uint64_t *end)
{
	CK_LOCK(&readahead->cursors_lock);
	struct ck_cursor *cursor = cursor_for(readers, *start, *end - *start);
	bool jumped = !cursor->next && *start;

	cursor->streak += jumped ? 0 : *end - *start;
	cursor->next = MAX(cursor->next, *end);
	*start = *end = MAX(cursor->fetched, cursor->next);
	if (jumped)
		readahead->momentum = 0;
	if (cursor->streak < MIN(STREAK_MIN, file_size))
		return false;

	uint64_t window = MIN(cursor->streak * GROWTH, WINDOW_MAX);
	/* In steps, so that requests are large. */
	if (*start <= cursor->next + window - window / 8)
		*end = cursor->fetched = cursor->next + window;
	return *end >= file_size;
}

static GArray *new_extents(void)
{
	return g_array_new(false, false, sizeof(struct ck_extent));
}

static void prefetch(ck_readahead *readahead, const GArray *extents)
{
	if (extents->len)
		ck_reader_prefetch(readahead->repo->reader, (struct ck_extent *)extents->data,
				   extents->len);
}

bool ck_readahead_in_file(ck_readahead *readahead, struct ck_readers *readers,
			  const struct ck_content *content, uint64_t offset, size_t size)
{
	uint64_t end = offset + size;
	bool at_end = move_window(readahead, readers, content->size, &offset, &end);

	if (offset < MIN(end, content->size)) {
		g_autoptr(GArray) extents = new_extents();

		ck_extents_collect(readahead->repo->reader, content, offset, end - offset, extents);
		prefetch(readahead, extents);
	}
	return at_end;
}

static void clear_sibling(void *sibling)
{
	ck_entry_unref(((struct sibling *)sibling)->entry);
}

static int compare_numbers(const void *a, const void *b)
{
	const struct sibling *const *left = a, *const *right = b;

	return ((*left)->number > (*right)->number) - ((*left)->number < (*right)->number);
}

static int compare_to_name(const void *name, const void *sibling)
{
	return strcmp(name, ((const struct sibling *)sibling)->entry->name);
}

static bool is_small(const struct sibling *sibling)
{
	return sibling->entry->content.size < SMALL_FILE;
}

static struct directory *load_directory(ck_readahead *readahead, const ck_entry *entry,
					uint64_t number)
{
	g_autoptr(GPtrArray) children =
		ck_tree_list(readahead->repo->tree, entry, "", LISTING_MAX, NULL);
	struct directory *directory = g_new0(struct directory, 1);

	directory->id = entry->content.id;
	directory->by_name = g_array_new(false, false, sizeof(struct sibling));
	g_array_set_clear_func(directory->by_name, clear_sibling);
	for (size_t i = 0; children && i < children->len; i++) {
		ck_entry *child = children->pdata[i];

		if (S_ISREG(child->mode) && child->content.size)
			g_array_append_vals(directory->by_name,
					    &(struct sibling){ck_entry_ref(child),
							      .number = readahead->number_of(
								      number, child->name)},
					    1);
	}

	directory->large[1] = g_ptr_array_new();
	for (size_t i = 0; i < directory->by_name->len; i++) {
		struct sibling *sibling = &g_array_index(directory->by_name, struct sibling, i);

		if (!is_small(sibling))
			g_ptr_array_add(directory->large[1], sibling);
	}
	directory->large[0] = g_ptr_array_copy(directory->large[1], NULL, NULL);
	g_ptr_array_sort(directory->large[0], compare_numbers);
	return directory;
}

static int compare_to_id(const void *directory, const void *id)
{
	return !ck_id_equal(&((const struct directory *)directory)->id, id);
}

static struct directory *directory_for(ck_readahead *readahead, const ck_entry *entry,
				       uint64_t number)
{
	GQueue *known = &readahead->directories;
	GList *link = g_queue_find_custom(known, &entry->content.id, compare_to_id);

	g_queue_push_head(known, link ? link->data : load_directory(readahead, entry, number));
	if (link)
		g_queue_delete_link(known, link);
	if (known->length > DIRECTORIES_MAX)
		free_directory(g_queue_pop_tail(known));
	return g_queue_peek_head(known);
}

/* One file is no copy yet. With each one that follows soon, a copy is more likely. */
static void note_read(ck_readahead *readahead, struct directory *directory, struct sibling *file)
{
	size_t index = file - (struct sibling *)directory->by_name->data;
	uint64_t size = file->entry->content.size;
	int64_t now = ck_clock_steady();

	if (!file->read) {
		uint64_t grown = 2 * readahead->momentum + 2 * STREAK_MIN + size;

		readahead->momentum =
			now - readahead->last_file_at < PAUSE_MAX ? MIN(grown, WINDOW_MAX) : 0;
		directory->steps_by_name =
			index == directory->last + 1 ? directory->steps_by_name + 1 : 0;
		directory->last = index;
		directory->small_read += is_small(file) ? size : 0;
		file->read = true;
	}
	readahead->last_file_at = now;
}

static uint64_t collect(ck_readahead *readahead, struct sibling *file, uint64_t end,
			GArray *extents)
{
	uint64_t start = file->fetched;

	file->fetched = MAX(start, MIN(end, file->entry->content.size));
	ck_extents_collect(readahead->repo->reader, &file->entry->content, start,
			   file->fetched - start, extents);
	return file->fetched - start;
}

/* In whatever order they are read, they lie in the store by name, so they are fetched that way. */
static void collect_small(ck_readahead *readahead, struct directory *directory, GArray *extents)
{
	uint64_t momentum = readahead->momentum;
	uint64_t goal = MIN(momentum + GROWTH * directory->small_read,
			    directory->small_fetched + SMALL_STEP_MAX);

	if (goal < directory->small_fetched + MIN(momentum, SMALL_STEP_MAX) / 2)
		return;
	while (directory->small_fetched < goal && directory->next_small < directory->by_name->len) {
		struct sibling *file =
			&g_array_index(directory->by_name, struct sibling, directory->next_small++);

		if (is_small(file) && !file->read)
			directory->small_fetched += collect(readahead, file, SMALL_FILE, extents);
	}
}

static void collect_large(ck_readahead *readahead, struct directory *directory,
			  const struct sibling *current, uint64_t room, GArray *extents)
{
	bool by_name = directory->steps_by_name >= 2;
	GPtrArray *order = directory->large[by_name];

	for (size_t i = 0; i < order->len && room >= SMALL_FILE; i++) {
		struct sibling *file = order->pdata[i];
		uint64_t size = file->entry->content.size;

		if (file->read || (by_name ? file < current : file->number < current->number))
			continue;
		if (room >= MIN(size, file->fetched + WINDOW_MAX / 8))
			collect(readahead, file, room, extents);
		room -= MIN(room, size);
	}
}

void ck_readahead_past_file(ck_readahead *readahead, const ck_entry *entry, uint64_t number,
			    const char *name, uint64_t left)
{
	/* Whoever holds the lock may be waiting for the store, and is reading ahead already. */
	if (pthread_mutex_trylock(&readahead->lock) != 0)
		return;

	g_autoptr(GArray) extents = new_extents();
	struct directory *directory = directory_for(readahead, entry, number);
	GArray *files = directory->by_name;
	struct sibling *file =
		files->len ? bsearch(name, files->data, files->len, sizeof(*file), compare_to_name)
			   : NULL;
	if (file)
		note_read(readahead, directory, file);

	uint64_t momentum = readahead->momentum;
	if (file && momentum > left) {
		collect_small(readahead, directory, extents);
		collect_large(readahead, directory, file, momentum - left, extents);
	}
	pthread_mutex_unlock(&readahead->lock);
	prefetch(readahead, extents);
}
