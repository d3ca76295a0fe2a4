#include "core/data/nodes.h"

#include "core/data/private.h"
#include "core/format/checksum.h"

#define TRAILER_ENTRY_SIZE 48
#define PACK_OVERHEAD 56

struct ck_nodes {
	ck_writer *writer;
	GArray *items;	    /* struct ck_outgoing */
	GPtrArray *plain;   /* GBytes */
	GPtrArray *scratch; /* what the payloads point into */
	size_t size;
};

ck_nodes *ck_nodes_new(ck_writer *writer)
{
	ck_nodes *nodes = g_new(ck_nodes, 1);

	*nodes = (ck_nodes){
		.writer = writer,
		.items = g_array_new(false, false, sizeof(struct ck_outgoing)),
		.plain = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
		.scratch = g_ptr_array_new_with_free_func(g_free),
		.size = PACK_OVERHEAD,
	};
	return nodes;
}

void ck_nodes_free(ck_nodes *nodes)
{
	if (!nodes)
		return;
	g_array_unref(nodes->items);
	g_ptr_array_unref(nodes->plain);
	g_ptr_array_unref(nodes->scratch);
	g_free(nodes);
}

bool ck_nodes_put(void *context, GBytes *node, struct ck_id *id, GError **error)
{
	ck_nodes *nodes = context;
	const ck_keys *keys = nodes->writer->data->identity.keys;
	struct ck_span plain = ck_span_of(node);
	uint8_t *scratch = g_malloc(plain.size);

	*id = ck_keys_identify(keys, plain.bytes, plain.size);
	struct ck_chunk chunk = {
		.id = *id,
		.place = {.size = plain.size, .checksum = ck_checksum(plain.bytes, plain.size)},
	};
	struct ck_outgoing item = ck_outgoing_whole(&chunk, plain, scratch);
	g_array_append_val(nodes->items, item);
	g_ptr_array_add(nodes->plain, g_bytes_ref(node));
	g_ptr_array_add(nodes->scratch, scratch);
	nodes->size +=
		item.payload.size + TRAILER_ENTRY_SIZE + (ck_keys_encrypt(keys) ? CK_TAG_SIZE : 0);
	return true;
}

size_t ck_nodes_size(const ck_nodes *nodes)
{
	return nodes->size;
}

bool ck_nodes_attach(ck_nodes *nodes, struct ck_commit *commit, GError **error)
{
	ck_writer *writer = nodes->writer;
	struct ck_outgoing *items = (struct ck_outgoing *)nodes->items->data;
	size_t count = nodes->items->len;
	g_autoptr(ck_outbox) outbox =
		ck_outbox_new(writer->data, writer->options.uploads, NULL, NULL);

	ck_writer_place(writer, CK_KIND_TREE, items, count);
	ck_outbox_put(outbox, CK_KIND_TREE, items, count);

	g_autofree struct ck_cache_item *cached = g_new(struct ck_cache_item, count);
	for (size_t i = 0; i < count; i++)
		cached[i] = (struct ck_cache_item){
			items[i].chunk.place, (uint8_t *)ck_span_of(nodes->plain->pdata[i]).bytes,
			false};
	ck_cache_write(writer->data->cache, cached, count);
	return ck_outbox_flush(outbox, true, error) && ck_outbox_load_all(outbox, commit, error);
}
