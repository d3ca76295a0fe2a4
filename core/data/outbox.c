#include "core/data/outbox.h"

#include "core/util/clock.h"
#include "core/util/scope.h"

/* Deltas have packs of their own, so that a reader's few requests bring a whole chain. */
enum lane_number {
	LANE_TREE,
	LANE_WHOLE,
	LANE_DELTA,
	LANES,
};

struct lane {
	pthread_mutex_t lock; /* held while it waits for an upload slot, which stalls all feeders */
	ck_packer *packer;
	struct shipment *shipment;
};

struct shipment {
	struct ck_pack_id id;
	ck_outbox *outbox;
	enum {
		FILLING,
		UPLOADING,
		READY
	} stage;
	uint64_t number;   /* in order of closing */
	ck_parcel *parcel; /* has no image once it is uploaded */
};

struct ck_outbox {
	const struct ck_data *data;
	void (*uploaded)(void *);
	void *context;
	ck_pool *uploaders;
	ck_group *uploads;
	struct lane lanes[LANES];

	pthread_mutex_t lock; /* guards the rest and the shipments; taken after a lane's */
	pthread_cond_t landed;
	GHashTable *shipments;
	GHashTable *chunks; /* struct ck_chunk, for all but deltas */
	uint64_t closed;
	struct ck_outbox_status status;
	uint64_t failures;
	GError *failure;
};

uint64_t ck_pack_birth_now(ck_log *log)
{
	uint64_t barrier = ck_log_head(log).barrier;

	return MAX(barrier, (uint64_t)(ck_clock_wall() / CK_SECOND));
}

struct ck_outgoing ck_outgoing_whole(const struct ck_chunk *chunk, struct ck_span plain,
				     uint8_t *scratch)
{
	enum ck_codec codec;
	struct ck_outgoing item = {
		.chunk = {.id = chunk->id, .place = chunk->place},
		.payload = ck_codec_encode(plain, (struct ck_span){0}, scratch, &codec),
	};

	item.chunk.codec = codec;
	memcpy(item.chunk.similar, chunk->similar, sizeof(chunk->similar));
	return item;
}

static void free_shipment(void *pointer)
{
	ck_parcel_free(((struct shipment *)pointer)->parcel);
	g_free(pointer);
}

ck_outbox *ck_outbox_new(const struct ck_data *data, unsigned uploads, void (*uploaded)(void *),
			 void *context)
{
	ck_outbox *outbox = g_new(ck_outbox, 1);

	*outbox = (ck_outbox){
		.data = data,
		.uploaded = uploaded,
		.context = context,
		.uploaders = ck_pool_new(data->cores ? uploads : 0),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.landed = PTHREAD_COND_INITIALIZER,
		.shipments =
			g_hash_table_new_full(ck_id_hash, ck_pack_id_equal, free_shipment, NULL),
		.chunks = g_hash_table_new_full(ck_id_hash, ck_id_equal, g_free, NULL),
	};
	outbox->uploads = ck_group_new(outbox->uploaders, uploads);
	for (size_t i = 0; i < LANES; i++)
		pthread_mutex_init(&outbox->lanes[i].lock, NULL);
	return outbox;
}

void ck_outbox_drain(ck_outbox *outbox)
{
	ck_group_wait(outbox->uploads, NULL);
}

void ck_outbox_free(ck_outbox *outbox)
{
	if (!outbox)
		return;
	ck_group_free(outbox->uploads);
	ck_pool_free(outbox->uploaders);
	for (size_t i = 0; i < LANES; i++)
		ck_packer_free(outbox->lanes[i].packer);
	g_hash_table_unref(outbox->shipments);
	g_hash_table_unref(outbox->chunks);
	g_clear_error(&outbox->failure);
	g_free(outbox);
}

/* The caller holds the lock. */
static void forget(ck_outbox *outbox, struct shipment *shipment, bool lost)
{
	const GArray *chunks = shipment->parcel->chunks;

	for (size_t i = 0; i < chunks->len; i++) {
		const struct ck_id *id = &g_array_index(chunks, struct ck_chunk, i).id;
		const struct ck_chunk *known = g_hash_table_lookup(outbox->chunks, id);

		if (known && ck_pack_id_equal(&known->pack, &shipment->id))
			g_hash_table_remove(outbox->chunks, id);
	}
	if (shipment->parcel->image)
		outbox->status.unsent_bytes -= shipment->parcel->pack.trailer_offset;
	else
		outbox->status.uploaded_packs--;
	outbox->status.losses += lost;
	g_hash_table_remove(outbox->shipments, shipment);
}

static void index_parcel(ck_outbox *outbox, const ck_parcel *parcel)
{
	ck_index_add(outbox->data->index, &parcel->pack, parcel->chunks, ck_parcel_trailer(parcel));
}

/* Takes `failure`. */
static void finish_upload(struct shipment *shipment, GError *failure)
{
	ck_outbox *outbox = shipment->outbox;

	CK_LOCK(&outbox->lock);
	pthread_cond_broadcast(&outbox->landed);
	if (failure) {
		g_clear_error(&outbox->failure);
		outbox->failure = failure;
		outbox->failures++;
		forget(outbox, shipment, true);
		return;
	}
	g_clear_pointer(&shipment->parcel->image, g_bytes_unref);
	shipment->stage = READY;
	outbox->status.unsent_bytes -= shipment->parcel->pack.trailer_offset;
	outbox->status.uploaded_packs++;
}

static bool upload(void *task, GError **unused)
{
	struct shipment *shipment = task;
	ck_outbox *outbox = shipment->outbox;
	GError *failure = NULL;

	if (ck_store_put(outbox->data->store, ck_pack_name(&shipment->id).text,
			 shipment->parcel->image, &failure))
		index_parcel(outbox, shipment->parcel);
	finish_upload(shipment, failure);
	if (outbox->uploaded)
		outbox->uploaded(outbox->context);
	return true;
}

/* The caller holds the lane's lock. */
static void close_pack(ck_outbox *outbox, struct lane *lane, bool allow_inline)
{
	struct shipment *shipment = g_steal_pointer(&lane->shipment);
	ck_parcel *parcel = ck_packer_finish(g_steal_pointer(&lane->packer));
	bool goes_inline = allow_inline && parcel->pack.size <= CK_INLINE_MAX;

	if (goes_inline)
		index_parcel(outbox, parcel);

	pthread_mutex_lock(&outbox->lock);
	shipment->parcel = parcel;
	shipment->number = ++outbox->closed;
	shipment->stage = goes_inline ? READY : UPLOADING;
	outbox->status.trailer_bytes += parcel->pack.size - parcel->pack.trailer_offset;
	pthread_mutex_unlock(&outbox->lock);
	if (!goes_inline)
		ck_group_run(outbox->uploads, upload, shipment);
}

static void note_chunk(ck_outbox *outbox, struct lane *lane, const struct ck_chunk *chunk)
{
	CK_LOCK(&outbox->lock);
	if (!lane->shipment) {
		lane->shipment = g_new(struct shipment, 1);
		*lane->shipment = (struct shipment){.id = chunk->pack, .outbox = outbox};
		g_hash_table_add(outbox->shipments, lane->shipment);
	}
	if (chunk->codec != CK_CODEC_DELTA)
		g_hash_table_add(outbox->chunks, g_memdup2(chunk, sizeof(*chunk)));
	outbox->status.unsent_bytes += chunk->stored_size;
}

static enum lane_number lane_for(enum ck_kind kind, const struct ck_chunk *chunk)
{
	if (kind == CK_KIND_TREE)
		return LANE_TREE;
	return chunk->codec == CK_CODEC_DELTA ? LANE_DELTA : LANE_WHOLE;
}

static void put_in_lane(ck_outbox *outbox, enum lane_number number, enum ck_kind kind,
			struct ck_outgoing *items, size_t count)
{
	const struct ck_data *data = outbox->data;
	struct lane *lane = &outbox->lanes[number];

	CK_LOCK(&lane->lock);
	for (struct ck_outgoing *item = items; item < items + count; item++) {
		if (item->duplicate || lane_for(kind, &item->chunk) != number)
			continue;
		item->duplicate = ck_outbox_find(outbox, &item->chunk.id, &item->chunk);
		if (item->duplicate)
			continue;
		if (!lane->packer)
			lane->packer =
				ck_packer_new(&data->identity, kind, ck_pack_birth_now(data->log));
		ck_packer_add(lane->packer, &item->chunk, item->payload);
		note_chunk(outbox, lane, &item->chunk);
		if (ck_packer_is_full(lane->packer))
			close_pack(outbox, lane, false);
	}
}

void ck_outbox_put(ck_outbox *outbox, enum ck_kind kind, struct ck_outgoing *items, size_t count)
{
	bool used[LANES] = {0};

	for (size_t i = 0; i < count; i++)
		used[lane_for(kind, &items[i].chunk)] = true;
	for (enum lane_number number = 0; number < LANES; number++)
		if (used[number])
			put_in_lane(outbox, number, kind, items, count);
}

bool ck_outbox_find(ck_outbox *outbox, const struct ck_id *id, struct ck_chunk *chunk)
{
	CK_LOCK(&outbox->lock);
	const struct ck_chunk *found = g_hash_table_lookup(outbox->chunks, id);

	if (found)
		*chunk = *found;
	return found;
}

bool ck_outbox_has_pack(ck_outbox *outbox, const struct ck_pack_id *id)
{
	CK_LOCK(&outbox->lock);
	return g_hash_table_contains(outbox->shipments, id);
}

struct ck_outbox_status ck_outbox_status(ck_outbox *outbox)
{
	CK_LOCK(&outbox->lock);
	return outbox->status;
}

bool ck_outbox_check(ck_outbox *outbox, uint64_t *mark, GError **error)
{
	CK_LOCK(&outbox->lock);
	bool unchanged = *mark == outbox->failures;

	*mark = outbox->failures;
	return unchanged || ck_fail_with(error, outbox->failure);
}

static gboolean is_uploading(void *key, void *value, void *last)
{
	const struct shipment *shipment = key;

	return shipment->stage == UPLOADING && shipment->number <= *(const uint64_t *)last;
}

static void await_uploads(ck_outbox *outbox)
{
	CK_LOCK(&outbox->lock);
	uint64_t last = outbox->closed;

	while (g_hash_table_find(outbox->shipments, is_uploading, &last))
		pthread_cond_wait(&outbox->landed, &outbox->lock);
}

bool ck_outbox_flush(ck_outbox *outbox, bool allow_inline, GError **error)
{
	uint64_t mark = 0;

	ck_outbox_check(outbox, &mark, NULL);
	for (struct lane *lane = outbox->lanes; lane < outbox->lanes + LANES; lane++) {
		CK_LOCK(&lane->lock);
		if (lane->packer)
			close_pack(outbox, lane, allow_inline);
	}
	await_uploads(outbox);
	return ck_outbox_check(outbox, &mark, error);
}

static int compare_numbers(const void *left, const void *right)
{
	const struct shipment *a = left, *b = right;

	return (a->number > b->number) - (a->number < b->number);
}

void ck_outbox_load(ck_outbox *outbox, struct ck_commit *commit)
{
	uint64_t barrier = ck_log_head(outbox->data->log).barrier;

	CK_LOCK(&outbox->lock);
	g_autoptr(GList) all =
		g_list_sort(g_hash_table_get_keys(outbox->shipments), compare_numbers);
	for (GList *each = all; each; each = each->next) {
		struct shipment *shipment = each->data;

		if (shipment->stage != READY)
			continue;
		if (ck_pack_id_birth(&shipment->id) < barrier)
			forget(outbox, shipment, true);
		else
			ck_commit_add_pack(commit, &shipment->parcel->pack,
					   shipment->parcel->image);
	}
}

bool ck_outbox_load_all(ck_outbox *outbox, struct ck_commit *commit, GError **error)
{
	ck_outbox_load(outbox, commit);
	return ck_outbox_check(outbox, &(uint64_t){0}, error) &&
	       (!ck_outbox_status(outbox).losses ||
		ck_fail(error, ESTALE, "a compaction took new packs for orphans; try again"));
}

void ck_outbox_unload(ck_outbox *outbox, const struct ck_commit *commit, bool won)
{
	CK_LOCK(&outbox->lock);
	for (size_t i = 0; i < commit->added->len; i++) {
		struct shipment *shipment = g_hash_table_lookup(
			outbox->shipments, &g_array_index(commit->added, struct ck_pack, i).id);

		if (shipment)
			forget(outbox, shipment, !won);
	}
}
