#include "core/data/flow.h"

#include "core/data/extents.h"
#include "core/util/scope.h"

#include <stdatomic.h>

/* A batch is one request's worth. What is local moves in slices that fit the CPU's cache. */
#define BATCH_SIZE (8 * CK_MIB)
#define BATCH_CHUNKS 512
#define SLICE_SIZE (512 * CK_KIB)
#define BATCHES_AHEAD 16

struct ck_flow {
	ck_reader *reader;
	struct ck_flow_sink sink;
	ck_group *batches;
	bool several_disks;
	struct batch *open; /* only the adding thread uses these three */
	struct file *adding;
	uint64_t batch_count;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t turned;
	uint64_t turn; /* the batch that may deliver, if the sink is ordered */
	GError *failure;
};

struct file {
	void *handle;
	char *name;
	atomic_size_t users; /* its extents that are under way, and whoever is adding more */
};

struct batch {
	ck_flow *flow;
	uint64_t number;
	size_t size, count;
	struct ck_extent extents[BATCH_CHUNKS];
	struct file *files[BATCH_CHUNKS];
};

ck_flow *ck_flow_new(ck_reader *reader, const struct ck_flow_sink *sink)
{
	ck_flow *flow = g_new(ck_flow, 1);
	size_t disks = ck_cache_disk_count(ck_reader_data(reader)->cache);
	/* A waiting batch holds no data. Reaching every disk takes a few homes for each. */
	size_t ahead = disks > 1 ? 2 * disks * CK_HOME_SIZE / BATCH_SIZE : BATCHES_AHEAD;

	*flow = (ck_flow){
		.reader = reader,
		.sink = *sink,
		.batches = ck_group_new(ck_reader_pool(reader),
					MAX(ahead, 2 * (size_t)ck_reader_data(reader)->cores)),
		.several_disks = disks > 1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.turned = PTHREAD_COND_INITIALIZER,
	};
	return flow;
}

/* Takes `error`, which may be NULL. */
static void note_failure(ck_flow *flow, GError *error)
{
	CK_LOCK(&flow->lock);
	if (!flow->failure)
		flow->failure = error;
	else
		g_clear_error(&error);
}

static bool check(ck_flow *flow, GError **error)
{
	CK_LOCK(&flow->lock);
	return !flow->failure || ck_fail_with(error, flow->failure);
}

static void release(ck_flow *flow, struct file *file)
{
	GError *error = NULL;

	if (--file->users)
		return;
	if (flow->sink.close && !flow->sink.close(file->handle, check(flow, NULL), &error))
		note_failure(flow, error);
	g_free(file->name);
	g_free(file);
}

static void await_turn(const struct batch *batch)
{
	ck_flow *flow = batch->flow;

	CK_LOCK(&flow->lock);
	while (flow->sink.ordered && flow->turn != batch->number)
		pthread_cond_wait(&flow->turned, &flow->lock);
}

static bool deliver(const struct batch *batch, size_t first, const GPtrArray *chunks,
		    GError **error)
{
	ck_flow *flow = batch->flow;
	const struct ck_extent *extents = batch->extents + first;
	struct file *const *files = batch->files + first;
	struct iovec pieces[BATCH_CHUNKS];

	await_turn(batch);
	if (!check(flow, error))
		return false;
	for (size_t start = 0, i = 0; flow->sink.write && i < chunks->len; i++) {
		pieces[i] =
			(struct iovec){(void *)ck_span_of(chunks->pdata[i]).bytes, extents[i].size};
		if (i + 1 < chunks->len && files[i + 1] == files[i] &&
		    extents[i + 1].offset == extents[i].offset + extents[i].size)
			continue;
		if (!flow->sink.write(files[i]->handle, extents[start].offset, pieces + start,
				      i + 1 - start, error))
			return false;
		start = i + 1;
	}
	return true;
}

static size_t slice_length(const struct batch *batch, size_t first)
{
	size_t end = first;

	/* An ordered sink would make a batch wait for its turn with one slice read. */
	if (batch->flow->sink.ordered)
		return batch->count - first;
	for (size_t size = 0; end < batch->count && size < SLICE_SIZE; end++)
		size += batch->extents[end].size;
	return end - first;
}

/* Damage is in one file of the many that a batch may hold: find which. */
static const char *blame(const struct batch *batch, size_t first, const GError *error)
{
	for (size_t i = first;
	     ck_error_is(error, EBADMSG) && batch->files[i] != batch->files[batch->count - 1];
	     i++) {
		g_autoptr(GPtrArray) chunk =
			ck_reader_get(batch->flow->reader, &batch->extents[i], 1, NULL);

		if (!chunk)
			return batch->files[i]->name;
	}
	return batch->files[ck_error_is(error, EBADMSG) ? batch->count - 1 : first]->name;
}

static bool read_batch(const struct batch *batch, GError **error)
{
	ck_reader *reader = batch->flow->reader;

	for (size_t done = 0; done < batch->count;) {
		const struct ck_extent *rest = batch->extents + done;
		g_autoptr(GPtrArray) chunks =
			ck_reader_get_local(reader, rest, slice_length(batch, done));

		if (!chunks && !(chunks = ck_reader_get(reader, rest, batch->count - done, error)))
			return ck_fail_within(error, "%s: ", blame(batch, done, *error));
		if (!deliver(batch, done, chunks, error))
			return false;
		done += chunks->len;
	}
	return true;
}

static bool run_batch(void *task, GError **unused)
{
	g_autofree struct batch *batch = task;
	ck_flow *flow = batch->flow;
	GError *error = NULL;

	if (check(flow, NULL) && !read_batch(batch, &error))
		note_failure(flow, error);
	await_turn(batch);
	for (size_t i = 0; i < batch->count; i++)
		release(flow, batch->files[i]);

	CK_LOCK(&flow->lock);
	flow->turn++;
	pthread_cond_broadcast(&flow->turned);
	return true;
}

static void launch(ck_flow *flow)
{
	struct batch *batch = g_steal_pointer(&flow->open);

	if (!batch)
		return;
	if (flow->several_disks)
		ck_reader_hint(flow->reader, batch->extents, batch->count);
	ck_group_run(flow->batches, run_batch, batch);
}

static bool add_extent(const struct ck_extent *extent, void *context, GError **error)
{
	ck_flow *flow = context;

	if (ck_id_is_zero(&extent->id) ||
	    (flow->sink.wants && !flow->sink.wants(flow->adding->handle, extent)))
		return true;
	if (!flow->open) {
		flow->open = g_new0(struct batch, 1);
		flow->open->flow = flow;
		flow->open->number = flow->batch_count++;
	}

	struct batch *batch = flow->open;
	flow->adding->users++;
	batch->files[batch->count] = flow->adding;
	batch->extents[batch->count++] = *extent;
	batch->size += extent->size;
	if (batch->size < BATCH_SIZE && batch->count < BATCH_CHUNKS)
		return true;
	launch(flow);
	return check(flow, error);
}

bool ck_flow_add(ck_flow *flow, const char *name, const struct ck_content *content, void *file,
		 GError **error)
{
	GError *failure = NULL;

	flow->adding = g_new(struct file, 1);
	*flow->adding = (struct file){file, g_strdup(name), 1};
	if (!ck_extents_walk(flow->reader, content, 0, content->size, add_extent, flow, &failure)) {
		g_prefix_error(&failure, "%s: ", name);
		note_failure(flow, failure);
	}
	release(flow, g_steal_pointer(&flow->adding));
	return check(flow, error);
}

bool ck_flow_finish(ck_flow *flow, GError **error)
{
	launch(flow);
	ck_group_wait(flow->batches, NULL);
	return check(flow, error);
}

void ck_flow_free(ck_flow *flow)
{
	if (!flow)
		return;
	note_failure(flow, g_error_new_literal(CK_ERROR, ECANCELED, "abandoned"));
	ck_flow_finish(flow, NULL);
	ck_group_free(flow->batches);
	g_error_free(flow->failure);
	g_free(flow);
}
