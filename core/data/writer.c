#include "core/data/private.h"
#include "core/util/random.h"

/* With the uploads under way, this bounds what a killed save has to send again. */
#define PACKS_PER_PUBLISH 3
#define NEEDS_PER_PUBLISH 32768
#define HOME_RANDOM_BITS 20

ck_writer *ck_writer_new(ck_reader *reader, const struct ck_writer_options *options)
{
	ck_writer *writer = g_new(ck_writer, 1);
	const struct ck_data *data = ck_reader_data(reader);
	/* Some are spare, for those that wait for their turn, a base or a disk. */
	unsigned encoders = data->cores ? data->cores + 2 : 0;

	*writer = (ck_writer){
		.data = data,
		.reader = reader,
		.options = *options,
		.outbox = ck_outbox_new(data, options->uploads, ck_writer_publish_if_due, writer),
		.encoders = ck_pool_new(encoders),
		.background = ck_pool_new(data->cores ? 2 : 0),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.abandoned_holds = g_array_new(false, false, sizeof(uint64_t)),
		.commit_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	writer->segments = ck_group_new(writer->encoders, encoders + 2);
	writer->chores = ck_group_new(writer->background, UINT_MAX);
	return writer;
}

void ck_writer_free(ck_writer *writer)
{
	if (!writer)
		return;
	ck_group_free(writer->segments);
	ck_pool_free(writer->encoders);
	ck_writer_disown(writer);
	ck_writer_drop_attempt(writer);
	ck_group_free(writer->chores);
	ck_pool_free(writer->background);
	ck_outbox_free(writer->outbox);
	g_array_unref(writer->abandoned_holds);
	g_free(writer);
}

const struct ck_data *ck_writer_data(const ck_writer *writer)
{
	return writer->data;
}

uint64_t ck_writer_pending_bytes(ck_writer *writer)
{
	return ck_outbox_status(writer->outbox).unsent_bytes;
}

uint64_t ck_writer_epoch(ck_writer *writer)
{
	return ck_log_head(writer->data->log).epoch + ck_outbox_status(writer->outbox).losses +
	       writer->late_wins;
}

void ck_writer_place(ck_writer *writer, enum ck_kind kind, struct ck_outgoing *items, size_t count)
{
	CK_LOCK(&writer->lock);
	struct ck_place *next = &writer->next_place[kind];

	for (size_t i = 0; i < count; i++) {
		struct ck_place *place = &items[i].chunk.place;

		if (!next->home || next->offset + place->size > CK_HOME_SIZE) {
			uint64_t now = (uint64_t)(ck_clock_wall() / CK_MILLISECOND)
				       << HOME_RANDOM_BITS;

			next->home = MAX(now, next->home) + 1 +
				     ck_random_u64() % (1 << HOME_RANDOM_BITS);
			next->offset = 0;
		}
		place->home = next->home;
		place->offset = next->offset;
		next->offset += place->size;
	}
}

static bool publish_in_background(void *task, GError **error)
{
	ck_writer *writer = task;

	ck_writer_try_publish(writer);
	writer->publishing = false;
	return true;
}

void ck_writer_publish_if_due(void *context)
{
	ck_writer *writer = context;

	if ((writer->unheld_needs >= NEEDS_PER_PUBLISH ||
	     ck_outbox_status(writer->outbox).uploaded_packs >= PACKS_PER_PUBLISH) &&
	    !atomic_exchange(&writer->publishing, true))
		ck_group_run(writer->chores, publish_in_background, writer);
}
